//! What the rules know of the package around the code.

/// What the rules need from a `Cargo.toml`.
#[derive(Clone, Debug, Default)]
pub struct Manifest {
    /// The features that Steadline is built with.
    pub features: Features,
    /// The package's dependencies.
    pub dependencies: Vec<Dependency>,
}

/// Which crates' errors the runtime can classify.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Features {
    /// The feature `reqwest`.
    pub reqwest: bool,
    /// The feature `sqlx`.
    pub sqlx: bool,
    /// The feature `tokio-postgres`.
    pub tokio_postgres: bool,
}

/// A dependency of the crate. Its names are spelt with underscores.
#[derive(Clone, Debug)]
pub struct Dependency {
    /// What the crate's code calls it.
    pub name: String,
    /// What it is published as.
    pub package: String,
    /// Its major and minor version, if the requirement fixes them.
    pub series: Option<(u64, u64)>,
}

impl Manifest {
    pub(crate) fn dependency(&self, package: &str) -> Option<&Dependency> {
        self.dependencies
            .iter()
            .find(|dependency| dependency.package == package)
    }

    /// What the crate's code calls `package`.
    pub(crate) fn name_of<'a>(&'a self, package: &'a str) -> &'a str {
        self.dependency(package)
            .map_or(package, |dependency| &dependency.name)
    }
}

impl Features {
    /// Asks `is_on` about each feature, by its name in `Cargo.toml`.
    pub fn from_fn(is_on: impl Fn(&str) -> bool) -> Self {
        Self {
            reqwest: is_on("reqwest"),
            sqlx: is_on("sqlx"),
            tokio_postgres: is_on("tokio-postgres"),
        }
    }
}
