//! Choosing among the compiler toolsets of every Visual Studio, without a developer prompt.

mod for_cuda;
mod for_msbuild;
mod installed;
mod variables;

use std::ops::RangeInclusive;
use std::path::Path;

use gates_config::eval::ToolFacts;
use gates_host::env::Env;
use gates_host::process::Owner;
use semver::VersionReq;
use tracing::debug;

use self::installed::Toolset;
use crate::missing::Unfit;

/// Whether the host has any toolset.
pub fn has_msvc(env: &Env, dir: &Path, owner: &Owner) -> bool {
    find(&VersionReq::STAR, None, env, dir, owner).is_ok()
}

/// A toolset in range, or else all that there are. `toolkit` is the root of the CUDA toolkit that
/// the toolset should work with.
pub(crate) fn find(
    range: &VersionReq,
    toolkit: Option<&Path>,
    env: &Env,
    dir: &Path,
    owner: &Owner,
) -> Result<ToolFacts, Vec<Unfit>> {
    let default = installed::default_toolset(env);
    let toolsets = installed::toolsets(default.as_deref(), env, dir, owner);
    let accepted = toolkit.and_then(for_cuda::accepted_versions);

    match choose(&toolsets, range, accepted, default.as_deref()) {
        Some(chosen) => Ok(variables::facts_of(chosen, &toolsets, env)),
        None => Err(toolsets
            .into_iter()
            .map(|toolset| Unfit::Toolset(toolset.version))
            .collect()),
    }
}

/// Of the toolsets in range: the newest that CUDA accepts, or else the default, or else the newest.
/// `toolsets` has the newest first.
fn choose<'a>(
    toolsets: &'a [Toolset],
    range: &VersionReq,
    accepted_by_cuda: Option<RangeInclusive<u64>>,
    default: Option<&Path>,
) -> Option<&'a Toolset> {
    let mut in_range = Vec::new();
    for toolset in toolsets {
        if range.matches(&toolset.version) {
            in_range.push(toolset);
        } else {
            debug!("msvc {range}: passing over {}", toolset.version);
        }
    }

    if let Some(accepted) = accepted_by_cuda {
        for toolset in &in_range {
            if accepted.contains(&toolset.msc_ver()) {
                debug!("msvc {} is the newest that CUDA accepts", toolset.version);
                return Some(toolset);
            }
            debug!("msvc {} is not one that CUDA accepts", toolset.version);
        }
    }

    for toolset in &in_range {
        if Some(toolset.folder.as_path()) == default {
            debug!("msvc {} is the default, and is in range", toolset.version);
            return Some(toolset);
        }
    }

    let newest = in_range.first()?;
    debug!("msvc {} is the newest in range", newest.version);
    Some(newest)
}

#[cfg(test)]
mod tests {
    use super::installed::VisualStudio;
    use super::*;

    fn toolset(version: &str) -> Toolset {
        Toolset {
            visual_studio: VisualStudio {
                folder: "VS".into(),
                major_version: None,
            },
            folder: version.into(),
            version: version.parse().unwrap(),
            host: "x64",
        }
    }

    #[test]
    fn cuda_decides_before_the_default_and_that_before_the_newest() {
        let toolsets = ["14.50.1", "14.44.1", "14.39.1", "14.29.1"].map(toolset);
        let default = Some(Path::new("14.44.1"));

        for (range, accepted, default, expected) in [
            ("*", Some(1910..=1939), default, Some("14.39.1")),
            ("*", Some(1700..=1800), default, Some("14.44.1")),
            (">=14.40", Some(1910..=1939), default, Some("14.44.1")),
            ("*", None, default, Some("14.44.1")),
            ("<14.40", None, default, Some("14.39.1")),
            ("*", None, None, Some("14.50.1")),
            (">=15", None, default, None),
        ] {
            let chosen = choose(&toolsets, &range.parse().unwrap(), accepted, default);
            let version = chosen.map(|toolset| toolset.version.to_string());
            assert_eq!(version.as_deref(), expected, "{range}");
        }
    }
}
