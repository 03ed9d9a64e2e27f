use steadline::Policy as Decider;

impl Decider for Stubborn {
    async fn decide_item(&self, failure: &ItemFailure) -> ItemDecision {
        match failure.verdict() {
            Verdict::Permanent => ItemDecision::Skip,
            _ => ItemDecision::Retry, // fires in the command
        }
    }

    async fn decide_restart(&self, _: &RestartFailure) -> RestartDecision {
        RestartDecision::RestartAfter(PAUSE) // fires in the command
    }

    async fn decide_node(&self, _: &NodeFailure) -> NodeDecision {
        NodeDecision::Fail
    }
}

impl Decider for Careful {
    async fn decide_item(&self, failure: &ItemFailure) -> ItemDecision {
        if failure.can_retry() { ItemDecision::Retry } else { ItemDecision::Fail }
    }

    async fn decide_restart(&self, failure: &RestartFailure) -> RestartDecision {
        if failure.attempt() < 10 { RestartDecision::Restart } else { RestartDecision::Fail }
    }

    async fn decide_node(&self, failure: &NodeFailure) -> NodeDecision {
        if self.worth_it(failure) { NodeDecision::Retry } else { NodeDecision::Fail }
    }
}

impl tower::retry::Policy for Theirs {
    fn decide_item(&self, failure: &Failure) -> Decision {
        Decision::Retry
    }
}
