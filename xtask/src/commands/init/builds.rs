//! The param `build`, which picks the build that is tested. Each has a folder of its own.

use super::literal::list;
use super::new_config::NewConfig;

pub(super) const KINDS: [&str; 3] = ["release", "debug", "sanitize"];

/// The folder of the release build that the package comes from. No test has a say in that build.
pub(super) const SHIPPED: &str = "build/gates/shipped";

/// In a command, the arguments for the chosen build.
pub(super) const ARGUMENTS: &str = "{{ vars.builds[params.build] }}";

pub(super) const WRAP_COMPILERS: &str = "wrap-compilers = true # Through the compiler cache";

pub(super) const SKIP_IF_UNCHANGED: &str = r#"sources = ["**"] # Skipped if none has changed"#;

/// Whether the gates keep something other than a tested build under this name.
pub(super) fn is_reserved(name: &str) -> bool {
    name == "shipped" || name.starts_with('.')
}

/// `arguments` configure each of [`KINDS`], and `presets` are further choices.
pub(super) fn add_to(config: &mut NewConfig, arguments: [Vec<&str>; 3], presets: &[&str]) {
    let mut choices = KINDS.to_vec();
    choices.extend(presets.iter().filter(|name| !KINDS.contains(name)));
    let choices = list(choices);
    config.params.push(format!(
        r#"build = {{ default = "release", choices = {choices}, help = "The build that is tested" }}"#
    ));

    config.has_sanitize_build = true;

    // The gates keep out of the usual folders, where an IDE builds with other settings.
    config.folders.push("build/gates");
    let folder = r#"build = "build/gates/{{ params.build }}""#;
    config.vars.push(folder.to_owned());

    for (kind, arguments) in KINDS.iter().zip(arguments) {
        config
            .vars
            .push(format!("builds.{kind} = {}", list(arguments)));
    }
}

/// Adds `vars.type`, for the tools that know only these two builds.
pub(super) fn add_type(config: &mut NewConfig, debug_presets: &[&str]) {
    let mut names = vec!["debug", "sanitize"];
    names.extend(debug_presets.iter().filter(|name| !KINDS.contains(name)));

    let names = names.join("', '");
    config.vars.push(format!(
        r#"type = "{{{{ 'Debug' if params.build in ['{names}'] else 'Release' }}}}""#
    ));
}
