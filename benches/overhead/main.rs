//! Steadline's overhead beside its peers'. `benches/run overhead WORD` runs the rows whose
//! names contain `WORD`.

mod chain;
mod concurrent;
mod edges;
mod large;
mod loads;
mod memory;
mod options;
mod order;
mod peers;
mod race;
mod steps;
mod work;

fn main() {
    let words: Vec<_> = std::env::args()
        .skip(1)
        .filter(|it| !it.starts_with('-'))
        .collect();
    if memory::serve(&words) {
        return;
    }
    let table = race::Table::new(words.first().cloned().unwrap_or_default());
    chain::rows(&table);
    concurrent::rows(&table);
    options::rows(&table);
    order::rows(&table);
    edges::rows(&table);
    loads::rows(&table);
    large::rows(&table);
    steps::rows(&table);
    memory::rows(&table);
    // Last, since tokio's clock is slower to read in a process that has ever paused it.
    concurrent::faults(&table);
}
