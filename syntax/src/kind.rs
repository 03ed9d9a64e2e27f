use std::fmt;

/// Which attribute a function carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// `#[source]`
    Source,
    /// `#[transform]`
    Transform,
    /// `#[sink]`
    Sink,
    /// `#[aggregate]`
    Aggregate,
    /// `#[join]`
    Join,
    /// `#[edge]`
    Edge,
}

impl Kind {
    /// Every kind.
    pub const ALL: &[Self] = &[
        Self::Source,
        Self::Transform,
        Self::Sink,
        Self::Aggregate,
        Self::Join,
        Self::Edge,
    ];

    /// The attribute's name.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Transform => "transform",
            Self::Sink => "sink",
            Self::Aggregate => "aggregate",
            Self::Join => "join",
            Self::Edge => "edge",
        }
    }

    /// The kind whose attribute has this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.name() == name)
    }

    pub(crate) fn with_article(self) -> String {
        let article = if self.name().starts_with(['a', 'e']) {
            "an"
        } else {
            "a"
        };
        format!("{article} {self}")
    }

    /// Whether it is called for each item.
    pub fn takes_items(self) -> bool {
        !matches!(self, Self::Source | Self::Edge)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
