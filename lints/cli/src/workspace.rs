//! Which crates to read, and what their manifests say.
//!
//! Dependencies are not resolved, since that can need the network and can write a lock file.

use std::collections::VecDeque;
use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use cargo_metadata::semver::Op;
use cargo_metadata::{Metadata, MetadataCommand, Package};
use steadline_lints::{Dependency, Features, Levels, Manifest};

use crate::args::Selection;

pub(crate) struct Workspace {
    /// Paths are shown relative to this.
    pub(crate) root: PathBuf,
    pub(crate) targets: Vec<Target>,
}

/// One crate: a library, a program, an example, a test or a benchmark.
pub(crate) struct Target {
    pub(crate) root_file: PathBuf,
    /// The workspace's libraries that it may call, by name and root file. Each comes after one
    /// that calls it.
    pub(crate) libraries: Vec<(String, PathBuf)>,
    pub(crate) manifest: Manifest,
    pub(crate) levels: Levels,
}

impl Workspace {
    pub(crate) fn select(selection: &Selection) -> Result<Self> {
        if selection.files.is_empty() {
            Self::of_packages(selection)
        } else {
            Self::of_files(&selection.files)
        }
    }

    fn of_files(files: &[PathBuf]) -> Result<Self> {
        // With no manifest to say otherwise, no feature is reported as off.
        let manifest = Manifest {
            features: Features::from_fn(|_| true),
            dependencies: Vec::new(),
        };
        let target = |file: &PathBuf| Target {
            root_file: file.clone(),
            libraries: Vec::new(),
            manifest: manifest.clone(),
            levels: Levels::default(),
        };
        Ok(Self {
            root: env::current_dir()?.canonicalize()?,
            targets: files.iter().map(target).collect(),
        })
    }

    fn of_packages(selection: &Selection) -> Result<Self> {
        let metadata = metadata(selection.manifest_path.as_deref())?;
        let features = Features::from_fn(|feature| {
            metadata
                .packages
                .iter()
                .any(|package| enables(package, feature))
        });
        let mut shared_levels = Levels::default();
        read_levels(&mut shared_levels, &metadata.workspace_metadata)
            .context("in `[workspace.metadata.steadline]`")?;

        let mut targets = Vec::new();
        for package in packages(&metadata, selection)? {
            let mut levels = shared_levels.clone();
            read_levels(&mut levels, &package.metadata).with_context(|| {
                format!("in `[package.metadata.steadline]` of `{}`", package.name)
            })?;
            let manifest = Manifest {
                features,
                dependencies: package.dependencies.iter().map(dependency).collect(),
            };
            let libraries = libraries(&metadata, package);
            targets.extend(
                package
                    .targets
                    .iter()
                    .filter(|target| !target.is_custom_build())
                    .map(|target| Target {
                        root_file: target.src_path.clone().into(),
                        libraries: libraries
                            .iter()
                            .filter(|(_, root)| *root != target.src_path)
                            .cloned()
                            .collect(),
                        manifest: manifest.clone(),
                        levels: levels.clone(),
                    }),
            );
        }
        Ok(Self {
            root: metadata.workspace_root.canonicalize()?,
            targets,
        })
    }
}

/// Reads the `steadline` table of a workspace's or a package's `metadata`.
fn read_levels(levels: &mut Levels, metadata: &serde_json::Value) -> Result<()> {
    let Some(table) = metadata.get("steadline") else {
        return Ok(());
    };
    for (name, level) in table
        .as_object()
        .context("expected a table of rules and their levels")?
    {
        levels
            .set(name, level.as_str().unwrap_or_default())
            .map_err(anyhow::Error::msg)?;
    }
    Ok(())
}

/// The package's own library, and those that it depends on within the workspace. The rules know
/// Steadline's by their interface, so they are left out.
fn libraries(metadata: &Metadata, package: &Package) -> Vec<(String, PathBuf)> {
    let (mut libraries, mut unread) = (Vec::new(), VecDeque::from([(package, None)]));
    while let Some((package, rename)) = unread.pop_front() {
        let library = package
            .targets
            .iter()
            .find(|it| it.is_lib() || it.is_rlib());
        let library = library.map(|it| {
            let name: &String = rename.unwrap_or(&it.name);
            (name.replace('-', "_"), PathBuf::from(&it.src_path))
        });
        let is_ours = matches!(package.name.as_str(), "steadline" | "steadline-connectors");
        if is_ours || library.as_ref().is_some_and(|it| libraries.contains(it)) {
            continue;
        }
        libraries.extend(library);
        for dependency in package.dependencies.iter().filter(|it| it.path.is_some()) {
            let member = metadata
                .packages
                .iter()
                .find(|it| it.name.as_str() == dependency.name);
            let has_library =
                |it: &&Package| it.targets.iter().any(|it| it.is_lib() || it.is_rlib());
            unread.extend(
                member
                    .filter(has_library)
                    .map(|it| (it, dependency.rename.as_ref())),
            );
        }
    }
    libraries
}

fn metadata(manifest_path: Option<&Path>) -> Result<Metadata> {
    let mut command = MetadataCommand::new();
    if let Some(path) = manifest_path {
        command.manifest_path(path);
    }
    command.no_deps().exec().map_err(|error| match error {
        cargo_metadata::Error::CargoMetadata { stderr } => {
            anyhow!("{}", stderr.trim().trim_start_matches("error: "))
        }
        other => other.into(),
    })
}

fn packages<'a>(metadata: &'a Metadata, selection: &Selection) -> Result<Vec<&'a Package>> {
    let members = metadata.workspace_packages();
    if selection.workspace {
        return Ok(members);
    }
    if selection.packages.is_empty() {
        return Ok(metadata.workspace_default_packages());
    }
    let find = |name: &String| {
        members
            .iter()
            .copied()
            .find(|package| package.name.as_str() == name)
            .with_context(|| {
                let names: Vec<_> = members
                    .iter()
                    .map(|package| package.name.as_str())
                    .collect();
                format!(
                    "the workspace has no package `{name}`; it has {}",
                    names.join(", ")
                )
            })
    };
    selection.packages.iter().map(find).collect()
}

/// Whether `package` may turn on a feature of Steadline. Cargo unifies features, so one is enough.
fn enables(package: &Package, feature: &str) -> bool {
    package.dependencies.iter().any(|dependency| {
        let asked: &[&str] = match (dependency.name.as_str(), feature) {
            ("steadline", _) => &[feature],
            ("steadline-connectors", "reqwest") => &["http", "plain-http"],
            ("steadline-connectors", "tokio-postgres") => &["postgres"],
            _ => return false,
        };
        let name = dependency.rename.as_deref().unwrap_or(&dependency.name);
        asked.iter().any(|asked| {
            let forwarded = [format!("{name}/{asked}"), format!("{name}?/{asked}")];
            let mut own = package.features.values().flatten();
            dependency.features.iter().any(|enabled| enabled == asked)
                || own.any(|enabled| forwarded.contains(enabled))
        })
    })
}

fn dependency(dependency: &cargo_metadata::Dependency) -> Dependency {
    let series = match dependency.req.comparators.as_slice() {
        [only] if matches!(only.op, Op::Caret | Op::Tilde | Op::Exact | Op::Wildcard) => {
            only.minor.map(|minor| (only.major, minor))
        }
        _ => None,
    };
    Dependency {
        name: dependency
            .rename
            .as_ref()
            .unwrap_or(&dependency.name)
            .replace('-', "_"),
        package: dependency.name.replace('-', "_"),
        series,
    }
}
