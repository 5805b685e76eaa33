//! Recognising the hook that pre-commit or prek has installed.

/// Each script names itself by one of these.
const IDS: [&str; 2] = [
    "# ID: 138fd403232d2ddd5efb44317e38bf03",
    "# ID: 182c10f181da4464a3eec51b83331688",
];

/// How the lines of their scripts begin.
const KNOWN_STARTS: [&str; 14] = [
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
];

/// The other lines of their scripts.
const KNOWN_LINES: [&str; 3] = ["", "else", "fi"];

/// Whether a script does nothing but run the usual config's hooks, which xtask can do in its place.
pub fn only_runs_the_config(script: &[u8]) -> bool {
    let text = String::from_utf8_lossy(script);
    let has_id = IDS.iter().any(|id| text.contains(id));
    let has_own_config = text
        .replace("--config=.pre-commit-config.yaml ", "")
        .contains("--config");

    has_id && !has_own_config && text.lines().map(str::trim).all(is_known_line)
}

fn is_known_line(line: &str) -> bool {
    KNOWN_LINES.contains(&line) || KNOWN_STARTS.iter().any(|start| line.starts_with(start))
}
