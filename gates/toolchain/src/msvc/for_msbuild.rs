//! Leading MSBuild, and with it CMake's Visual Studio generator, to a toolset.
//!
//! MSBuild takes no compiler from PATH. It takes `VCToolsVersion`, and stops with MSB8052 if that
//! is of another generation than the project. CMake writes projects for the newest Visual Studio.

use std::ops::RangeInclusive;

use gates_host::env::Env;
use gates_host::text;
use tracing::debug;

use super::installed::Toolset;

const GENERATOR_VARIABLE: &str = "CMAKE_GENERATOR";

/// One release of Visual Studio.
struct Generation {
    major_version: u64,
    generator: &'static str,
    /// The minor versions of its own toolsets.
    toolsets: RangeInclusive<u64>,
}

static GENERATIONS: [Generation; 3] = [
    Generation {
        major_version: 16,
        generator: "Visual Studio 16 2019",
        toolsets: 20..=29,
    },
    Generation {
        major_version: 17,
        generator: "Visual Studio 17 2022",
        toolsets: 30..=49,
    },
    Generation {
        major_version: 18,
        generator: "Visual Studio 18 2026",
        toolsets: 50..=u64::MAX,
    },
];

/// The variables that lead MSBuild to `chosen`. An empty `VCToolsVersion` counts as unset, and
/// hides that of a developer prompt.
pub(super) fn variables(
    chosen: &Toolset,
    all: &[Toolset],
    env: &Env,
) -> Vec<(&'static str, String)> {
    let mut version = chosen.version.to_string();
    if !should_name_version(chosen, all, is_default(chosen)) {
        debug!("VCToolsVersion is left empty, since MSBuild might refuse {version}");
        version.clear();
    }

    // CMAKE_GENERATOR_TOOLSET is never set, since it breaks a preset that names Ninja.
    let mut variables = vec![("VCToolsVersion", version)];
    if env.get(GENERATOR_VARIABLE).is_none()
        && let Some(generator) = generator_for(chosen, all)
    {
        variables.push((GENERATOR_VARIABLE, generator.to_owned()));
    }
    variables
}

fn generation_of(toolset: &Toolset) -> Option<&'static Generation> {
    let major = toolset.visual_studio.major_version?;
    GENERATIONS
        .iter()
        .find(|known| known.major_version == major)
}

/// Whether the toolset's Visual Studio takes it by itself.
fn is_default(toolset: &Toolset) -> bool {
    let folder = &toolset.visual_studio.folder;
    let file = folder.join(r"VC\Auxiliary\Build\Microsoft.VCToolsVersion.default.txt");
    text::read(&file).is_ok_and(|default| default.trim() == toolset.version.to_string())
}

/// Whether `VCToolsVersion` gets the toolset's version. It does not if the toolset's own Visual
/// Studio would refuse that, nor if that one takes it by default and another here would refuse it.
fn should_name_version(chosen: &Toolset, all: &[Toolset], is_default: bool) -> bool {
    if let Some(generation) = generation_of(chosen)
        && !generation.toolsets.contains(&chosen.version.minor)
    {
        return false;
    }

    let own = chosen.visual_studio.major_version;
    let has_other_generation = all
        .iter()
        .any(|other| other.visual_studio.major_version != own);
    !(is_default && has_other_generation)
}

/// The generator of the toolset's Visual Studio, if CMake would take a newer one.
fn generator_for(chosen: &Toolset, all: &[Toolset]) -> Option<&'static str> {
    let generation = generation_of(chosen)?;
    let has_newer = all
        .iter()
        .any(|other| other.visual_studio.major_version > Some(generation.major_version));
    has_newer.then_some(generation.generator)
}

#[cfg(test)]
mod tests {
    use super::super::installed::VisualStudio;
    use super::*;

    fn toolset(visual_studio: u64, minor: u64) -> Toolset {
        Toolset {
            visual_studio: VisualStudio {
                folder: "VS".into(),
                major_version: Some(visual_studio),
            },
            folder: "toolset".into(),
            version: semver::Version::new(14, minor, 1),
            host: "x64",
        }
    }

    #[test]
    fn msbuild_gets_no_version_that_it_would_refuse() {
        let both = [
            toolset(17, 29),
            toolset(17, 39),
            toolset(17, 44),
            toolset(18, 50),
        ];
        let only_2022 = &both[..3];
        let generator_2022 = Some("Visual Studio 17 2022");

        for (all, index, is_default, is_named, generator) in [
            (only_2022, 0, false, false, None),
            (only_2022, 1, false, true, None),
            (only_2022, 2, true, true, None),
            (&both, 1, false, true, generator_2022),
            (&both, 2, true, false, generator_2022),
            (&both, 3, true, false, None),
        ] {
            let chosen = &all[index];
            assert_eq!(should_name_version(chosen, all, is_default), is_named);
            assert_eq!(generator_for(chosen, all), generator);
        }
    }
}
