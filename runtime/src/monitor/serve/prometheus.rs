//! The measures in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt;

use crate::monitor::measures::{Kind, Label, MEASURES};
use crate::monitor::vitals::Node;

/// For each measure, its series by their labels.
pub(super) struct Exposition([BTreeMap<String, Series>; MEASURES.len()]);

#[derive(Default)]
struct Series {
    /// For a histogram, the sum.
    value: f64,
    count: u64,
    buckets: Vec<u64>,
}

impl Default for Exposition {
    fn default() -> Self {
        Self([const { BTreeMap::new() }; MEASURES.len()])
    }
}

impl Exposition {
    pub(super) fn update(&mut self, nodes: &[Node<'_>]) {
        for (measure, all) in MEASURES.iter().zip(&mut self.0) {
            let bounds = if let Kind::Histogram(bounds) = measure.kind {
                bounds
            } else {
                all.clear();
                &[]
            };
            for node in nodes {
                for (label, value) in (measure.read)(node) {
                    let series = all.entry(labels(&node.report.name, label)).or_default();
                    (series.value, series.count) = (series.value + value, series.count + 1);
                    series.buckets.resize(bounds.len(), 0);
                    for (bucket, bound) in series.buckets.iter_mut().zip(bounds) {
                        *bucket += u64::from(value <= *bound);
                    }
                }
            }
        }
    }
}

fn labels(node: &str, label: Option<Label>) -> String {
    let node = (node.replace('\\', r"\\").replace('"', r#"\""#)).replace('\n', r"\n");
    let label = label.map(|(name, value)| format!(r#",{name}="{value}""#));
    format!(r#"node="{node}"{}"#, label.unwrap_or_default())
}

impl fmt::Display for Exposition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (measure, all) in MEASURES.iter().zip(&self.0) {
            let (name, help) = (measure.name, measure.help);
            let kind = match measure.kind {
                Kind::Counter => "counter",
                Kind::Gauge => "gauge",
                Kind::Histogram(_) => "histogram",
            };
            writeln!(f, "# HELP {name} {help}\n# TYPE {name} {kind}")?;
            for (
                labels,
                Series {
                    value,
                    count,
                    buckets,
                },
            ) in all
            {
                let Kind::Histogram(bounds) = measure.kind else {
                    writeln!(f, "{name}{{{labels}}} {value}")?;
                    continue;
                };
                for (bound, count) in bounds.iter().zip(buckets) {
                    writeln!(f, r#"{name}_bucket{{{labels},le="{bound}"}} {count}"#)?;
                }
                writeln!(f, r#"{name}_bucket{{{labels},le="+Inf"}} {count}"#)?;
                writeln!(f, "{name}_sum{{{labels}}} {value}")?;
                writeln!(f, "{name}_count{{{labels}}} {count}")?;
            }
        }
        Ok(())
    }
}
