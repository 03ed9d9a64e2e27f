use steadline_syntax::tree::last_name;
use steadline_syntax::{Kind, Level};

use super::{Findings, Reach, Rule};
use crate::analysis::{Analysis, Tracer};
use crate::body::Site;
use crate::library::Library;

pub(super) const RULE: Rule = Rule {
    name: "early_ack",
    level: Level::Warning,
    reach: Reach::Helpers,
    audits: false,
    summary: "A source that acknowledges a message before the pipeline has written it.",
    explanation: "\
`send` returns once an item has entered the pipeline. If the source then tells the broker to forget
the message, a crash or a failed run loses every item that was still on its way.

Call `track` on the output, and acknowledge the tokens that it hands back. A message that is
acknowledged in the place of being sent is left alone.",
    bad: r#"#[source]
async fn orders(#[output] out: &mut Output<Order>, queue: Queue) -> anyhow::Result<()> {
    while let Some(order) = queue.next_order().await? {
        out.send(order).await?;
        queue.ack(vec![order]).await?;
    }
    Ok(())
}"#,
    good: r#"#[source]
async fn orders(#[output] out: &mut Output<Order>, queue: Queue) -> anyhow::Result<()> {
    let acks = queue.clone();
    let mut out = out.track(move |orders, settlement| acks.clone().settle(orders, settlement));
    while let Some(order) = queue.next_order().await? {
        out.send(order, order, order).await?;
    }
    Ok(())
}"#,
    fix: None,
    check,
};

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    // A message's type is seldom written, so the name of the call has to do.
    let is_ack =
        |site: Site<'_>| site.call().is_some() && Library::all().any(|it| site.calls(it.acks));
    let acks = Tracer::new(analysis, |site| is_ack(site).then_some(())).only(Site::runs_inline);
    for subject in analysis.nodes().filter(|it| it.node.kind == Kind::Source) {
        let is_early = |ack: Site<'_>| subject.body.steps().any(|send| sends_the_same(send, ack));
        if let Some(trace) = acks.in_node(subject).find(|it| is_early(it.site)) {
            let message = format!(
                "`{}` acknowledges a message before it is written",
                subject.name()
            );
            let diagnostic = (trace.diagnostic(message))
                .note("a crash or a failed run loses the items that are still in the pipeline")
                .help("call `track` on the output, and acknowledge the tokens that it hands back");
            findings.add(subject, diagnostic);
        }
    }
}

/// Whether it sends an item, with no token, that comes from the message which `ack` is for.
fn sends_the_same<'a>(send: Site<'a>, ack: Site<'a>) -> bool {
    let is_output = |it: Site<'_>| it.ty().is_some_and(|ty| last_name(ty) == "Output");
    if !send.calls(&["send", "blocking_send"]) || !send.operand().is_some_and(is_output) {
        return false;
    }
    let (item, message) = (send.inputs(), ack.chain_end().inputs());
    let is_shared = |it: &Site<'a>| it.call().is_some() && item.contains(it);
    (send.leads_to(ack) || ack.leads_to(send)) && message.iter().any(is_shared)
}
