//! Takes an item apart, has a stretch of pipeline work on its parts, and puts them together again.

use std::sync::Arc;

use super::Pipeline;
use super::flatten::Flatten;
use crate::options::{Role, Settings};
use crate::steps::{Gather, Split, Wholes};

impl<Whole: Send + 'static, Parts: Flatten + Send + 'static> Pipeline<(Whole, Parts)> {
    /// Sends the parts of each pair through `work`, and yields the rest of the pair with what came of
    /// them, in order. It is still the same item, so a job stays resumable.
    ///
    /// A part that is filtered out is left out. If one is skipped or dead-lettered, the whole item is
    /// left out, since it would look complete. `work` can have transforms, `map`, `filter` and
    /// `flatten`; to make batches of parts, give a transform the option `batch`.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), steadline::RunError> {
    /// let lengths = steadline::Pipeline::iter(["to be", "or not"])
    ///     .map(|line| (line, Vec::from_iter(line.split(' '))))
    ///     .each_part(|words| words.map(str::len))
    ///     .collect()
    ///     .await?;
    /// assert_eq!(lengths, [("to be", vec![2, 2]), ("or not", vec![2, 3])]);
    /// # Ok(())
    /// # }
    /// ```
    pub fn each_part<U: Send + 'static>(
        self,
        work: impl FnOnce(Pipeline<Parts::Item>) -> Pipeline<U>,
    ) -> Pipeline<(Whole, Vec<U>)> {
        let wholes = Arc::new(Wholes::default());
        let (shared, split) = (wholes.clone(), Settings::step("each_part").renaming_items());
        let parts = self.step(split, |it| Split::new(it, shared, Parts::name));
        let first = parts.plan.nodes.len() - 1;
        let split = parts.plan.tails[0];
        let results = work(parts);

        let within = results.plan.nodes.get(first..).unwrap_or_default();
        let keeps_parts = |it: &Settings| match it.role {
            Role::Step => it.name != "batch",
            role => matches!(role, Role::Transform | Role::LetterSink),
        };
        let is_plain = within.first().is_some_and(|it| it.number == split)
            && within
                .iter()
                .all(|it| keeps_parts(&it.settings) && it.inputs.len() == 1);
        let mut gather = Settings::step("gather");
        gather.problem = (!is_plain).then_some(
            "`each_part` must be able to tell whose part each result is, so its pipeline can have only transforms, `map`, `filter` and `flatten`; for batches, give a transform the option `batch`",
        );
        results.step(gather, |it| Gather::new(it, wholes))
    }
}
