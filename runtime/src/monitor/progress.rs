//! A line for each node on the terminal.

use std::fmt::Write;

use indicatif::{HumanCount, MultiProgress, ProgressBar, ProgressState, ProgressStyle};

use crate::pipeline::Job;
use crate::run::{NodeReport, NodeState, Report};

impl Job {
    /// Draws a line for each node on standard error, with its rate and state, and a bar with the
    /// time left for a source that knows how far it has got. It draws nothing unless that is a
    /// terminal, and clears the lines when the run ends.
    pub fn progress(mut self) -> Self {
        let lines = MultiProgress::new();
        if !lines.is_hidden() {
            let mut bars = Bars {
                lines,
                nodes: Vec::new(),
                input: None,
            };
            self.plan
                .watchers
                .push(Box::new(move |it| bars.draw(&it.report)));
        }
        self
    }
}

struct Bars {
    lines: MultiProgress,
    nodes: Vec<ProgressBar>,
    input: Option<ProgressBar>,
}

impl Bars {
    fn draw(&mut self, report: &Report) {
        let nodes = report.nodes();
        if self.nodes.is_empty() {
            let width = nodes.iter().map(|node| node.title().chars().count()).max();
            let template = format!(
                "{{prefix:{}.bold}} {{human_pos:>13}} {{rate:>13}}  {{msg}}",
                width.unwrap_or(0)
            );
            let style = style(&template).with_key("rate", rate);
            let line = |node: &NodeReport| {
                let bar = ProgressBar::no_length().with_style(style.clone());
                self.lines.add(bar.with_prefix(node.title()))
            };
            self.nodes = nodes.iter().map(line).collect();
        }
        for (bar, node) in self.nodes.iter().zip(nodes) {
            bar.set_position(node.read - node.unsettled);
            bar.set_message(describe(node));
        }
        self.draw_input(nodes);
        if nodes.iter().all(|node| node.state == NodeState::Ended) {
            self.nodes
                .iter()
                .chain(&self.input)
                .for_each(ProgressBar::finish_and_clear);
        }
    }

    /// The sources have units of their own, so the bar follows the one that is furthest behind.
    fn draw_input(&mut self, nodes: &[NodeReport]) {
        const STEPS: u64 = 1_000_000;
        let shares = nodes.iter().filter_map(|node| node.progress);
        let Some(position) = shares.map(|share| (share * STEPS as f64) as u64).min() else {
            return;
        };
        let bar = self.input.get_or_insert_with(|| {
            let style = style("{bar:40.cyan/blue} {percent:>3}%  {eta} left");
            let bar = self.lines.add(ProgressBar::new(STEPS).with_style(style));
            // A resumed run did not do the first part in no time.
            bar.set_position(position);
            bar.tick();
            bar.reset_eta();
            bar
        });
        bar.set_position(position);
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates are fixed")
}

fn rate(state: &ProgressState, out: &mut dyn Write) {
    _ = write!(out, "{}/s", HumanCount(state.per_sec() as u64));
}

fn describe(node: &NodeReport) -> String {
    let counts = [
        (node.retries, "retries"),
        (node.restarts, "restarts"),
        (node.skipped, "skipped"),
        (node.dead_lettered, "dead letters"),
    ];
    let counts = counts.into_iter().filter(|&(count, _)| count > 0);
    let state = node
        .pacing()
        .map_or(node.state.to_string(), |it| format!("{}, {it}", node.state));
    counts.fold(state, |text, (count, what)| {
        format!("{text}, {what} {}", HumanCount(count))
    })
}
