use steadline_connectors::postgres::Postgres;

pub fn store(db: &Postgres) {
    _ = db.table("sales").computed("length", |name: &String| name.len());
}

fn main() {}
