use steadline::{transform};

struct Ticket(u32);

type TillResult<T> = std::io::Result<T>;

#[transform]
fn redeem(ticket: Ticket) -> TillResult<u32> {
    Ok(ticket.0)
}

fn main() {}
