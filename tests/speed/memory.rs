//! The peak memory of a process that runs three transforms, for a short input and a long one.

use std::process::Command;

use steadline::Pipeline;

use crate::chain;
use crate::race::{On, Table, print_row};
use crate::work::Ready;

const CHILD: &str = "measure-memory";

pub(crate) fn rows(table: &Table) {
    for millions in [1, 10] {
        let name = format!("peak memory, {millions} million items");
        if table.wants(&name) && cfg!(target_os = "linux") {
            let mut child = Command::new(std::env::current_exe().expect("this program"));
            let output = child.args([CHILD, &format!("{millions}000000")]).output();
            let output = String::from_utf8(output.expect("the child runs").stdout);
            let kib = output.ok().and_then(|text| text.trim().parse().ok());
            print_row(&name, "KiB", &[("Steadline", kib.expect("a figure"))]);
        }
    }
}

/// Does the child's part, if this process is one.
pub(crate) fn serve(words: &[String]) -> bool {
    let [word, items] = words else { return false };
    if word != CHILD {
        return false;
    }
    let items = items.parse().expect("a count");
    On::OneThread.block_on(chain::ours::<Ready>(Pipeline::iter(0..items)));
    let status = std::fs::read_to_string("/proc/self/status").expect("Linux");
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    println!("{}", peak.expect("a peak").trim_end_matches("kB"));
    true
}
