//! Telling the hook that pre-commit or prek has installed.

/// Each script names itself by one of these.
const IDS: [&str; 2] = [
    "# ID: 138fd403232d2ddd5efb44317e38bf03",
    "# ID: 182c10f181da4464a3eec51b83331688",
];

/// How the lines of their scripts begin.
const KNOWN_STARTS: [&str; 16] = [
    "#",
    "INSTALL_PYTHON=",
    "PREK=",
    "ARGS=(hook-impl ",
    "ARGS+=(--hook-dir ",
    "HERE=",
    "if [ -x \"$INSTALL_PYTHON\" ]",
    "if [ ! -x \"$PREK\" ]",
    "elif command -v pre-commit ",
    "exec \"$INSTALL_PYTHON\" ",
    "exec pre-commit ",
    "exec \"$PREK\" ",
    "echo '`pre-commit` not found.",
    "exit 1",
    "else",
    "fi",
];

/// Whether a script does nothing but run the usual config's hooks, which xtask can do in its place.
pub fn only_runs_the_config(script: &[u8]) -> bool {
    let text = String::from_utf8_lossy(script);
    let is_known = |line: &str| {
        let starts_with = |start: &&str| {
            if start.contains([' ', '=', '#']) {
                line.starts_with(start)
            } else {
                line == *start
            }
        };
        line.is_empty() || KNOWN_STARTS.iter().any(starts_with)
    };

    let has_own_config = text
        .replace("--config=.pre-commit-config.yaml ", "")
        .contains("--config");
    IDS.iter().any(|id| text.contains(id))
        && !has_own_config
        && text.lines().map(str::trim).all(is_known)
}
