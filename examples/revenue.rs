//! A join and an aggregate: revenue by region, with the orders that match no shop listed apart.
//!
//!     cargo run --example revenue

use steadline::{Pipeline, aggregate, join, sink};

struct Order {
    number: u32,
    shop: u32,
    cents: u64,
}

struct Shop {
    id: u32,
    region: &'static str,
}

struct Sale {
    order: u32,
    region: Option<&'static str>,
    cents: u64,
}

#[derive(Default)]
struct Revenue {
    orders: u32,
    cents: u64,
}

/// The `Option` makes this a left join, so an order with an unknown shop is kept.
#[join]
fn locate(order: &Order, shop: Option<&Shop>) -> Sale {
    Sale {
        order: order.number,
        region: shop.map(|shop| shop.region),
        cents: order.cents,
    }
}

#[aggregate]
fn add_up(sale: &Sale, revenue: &mut Revenue) {
    revenue.orders += 1;
    revenue.cents += sale.cents;
}

#[sink]
fn show_region((region, revenue): (Option<&'static str>, Revenue)) {
    let (region, whole, cents) = (
        region.unwrap_or("?"),
        revenue.cents / 100,
        revenue.cents % 100,
    );
    println!(
        "{region}: {whole}.{cents:02} from {} orders",
        revenue.orders
    );
}

#[sink]
fn show_stray(sale: Sale) {
    println!("order {} names no known shop", sale.order);
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let regions = ["north", "south", "west"].into_iter().cycle();
    let shops = (0..40).zip(regions).map(|(id, region)| Shop { id, region });
    let orders = (1..=100_000).map(|number| Order {
        number,
        shop: if number % 40_000 == 0 {
            99
        } else {
            number % 40
        },
        cents: u64::from(number % 5000) + 99,
    });

    let mut sales = Pipeline::iter(orders)
        .join(
            Pipeline::iter(shops),
            |order| order.shop,
            |shop| shop.id,
            locate(),
        )
        .route();
    let strays = sales.when(|sale| sale.region.is_none()).to(show_stray());
    let regions = sales.otherwise().aggregate(|sale| sale.region, add_up());

    let job = regions.to(show_region()).and(strays);
    println!("{}", job.mermaid());
    println!("\n{}", job.run().await?);
    Ok(())
}
