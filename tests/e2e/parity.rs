//! xtask's hooks, compared with the real pre-commit, its stock hooks, and prek.
#![cfg(unix)]

use std::collections::BTreeSet;

use crate::pre_commit::{local, stock, with_hooks};
use crate::support::{Dice, Project, finish, provided};

/// The pieces of which `generate` makes a text file. The other formats follow.
const TEXT: &[&str] = &[
    "a",
    "word",
    " ",
    "  ",
    "\t",
    "\n",
    "\n",
    "\r\n",
    "\r",
    "\x0c",
    "é",
    "\u{feff}",
    "#!",
    "<<<<<<< ",
    "=======",
    ">>>>>>> x",
    "BEGIN ",
    "PRIVATE KEY",
];
const JSON: &[&str] = &[
    "1",
    "-0.5e+3",
    "01",
    "1.",
    "1e999",
    "NaN",
    "-Infinity",
    "null",
    "tru",
    "\"é\"",
    r#""\ud800""#,
    r#""\x""#,
    "\"\t\"",
    "[]",
    "[1,]",
    "{}",
    r#"{"a":1,"\u0061":2}"#,
    "'a'",
    "// c",
    "",
];
const YAML: &[&str] = &[
    "a: 1\n",
    "b: [1, 2]\n",
    "c:\n  - x\n  - y: z\n",
    "'a': 2\n",
    "1: x\n",
    "0x1: y\n",
    "---\n",
    "# c\n",
    "d: &n {k: v}\n",
    "e: *n\n",
    "<<: *n\n",
    "<<: 3\n",
    "f: !Ref x\n",
    "g: !!str 1\n",
    "h: !!int x\n",
    "i: {{ t }}\n",
    "j: =\n",
    "k: 2023-02-30\n",
    "l: 2024-02-29\n",
    "m: |\n  text\n  \ttab\n",
    "n: \"open\n",
    "o: a: b\n",
    "\tp: 1\n",
    "q:\t1\n",
    "r: @x\n",
    "s: \"\\q\"\n",
    "? [1, 2]\n: t\n",
    "u: !!python/name:os.x\n",
    "v: \x07\n",
    " w: 1\n",
    "x: [\n  1,\n]\n",
    "y: 1\r\n",
    "z: [-f, -]\n",
    "za: {k: -}\n",
    "zb: 'x'# c\n",
    "zc: [\n\t1\n]\n",
];
const TOML: &[&str] = &[
    "a = 1\n",
    "b = 'x'\n",
    "[t]\n",
    "[[u]]\n",
    "t.c = 1\n",
    "d = {e = 1}\n",
    "f = {e = 1,}\n",
    "g = {\ne = 1}\n",
    "h = {e = [\n1,\n]}\n",
    "i = \"\\e\"\n",
    "j = \"\\\\e\"\n",
    "k = 07:32\n",
    "l = 1979-05-27T07:32:00.5-07:00\n",
    "m = 1979-05-27 07:32:00Z\n",
    "n = 01\n",
    "q = 0x\n",
    "r = [0b_]\n",
    "o =\n",
    "# c\r\n",
    "\u{feff}",
    "p = 1979-02-30\n",
];
const XML: &[&str] = &[
    "<b/>",
    "<x:b y:c='1'/>",
    "<b>",
    "text",
    "&amp;",
    "&nbsp;",
    "&",
    "<b c='1' c='2'/>",
    "<!-- c -->",
    "<!-- -- -->",
    "<![CDATA[<]]>",
    "<b c=1/>",
    "é",
    "&#0;",
    "<?pi x?>",
];

/// Joins up to `most` random pieces.
fn some(dice: &mut Dice, pieces: &[&str], most: usize) -> String {
    let count = dice.below(most + 1);
    (0..count).map(|_| dice.pick(pieces)).collect()
}

/// Random content for a file with this ending, which may or may not be valid.
fn generate(ending: &str, dice: &mut Dice) -> String {
    match ending {
        "json" => {
            let before = some(dice, &["\u{feff}", " "], 1);
            let item = some(dice, JSON, 1);
            let value = some(dice, JSON, 1);
            let after = some(dice, &["\n", "\n", ","], 1);
            format!("{before}{{\"k\": [{item}], \"l\":{value}}}{after}")
        }
        "xml" => {
            let prologs = [
                "<?xml version='1.0'?>",
                "<!DOCTYPE a SYSTEM 'a.dtd'>",
                "\u{feff}",
            ];
            let before = some(dice, &prologs, 1);
            let content = some(dice, XML, 2);
            let after = some(dice, &["\n", "\n", "<c/>"], 1);
            format!("{before}<a>{content}</a>{after}")
        }
        "yaml" => some(dice, YAML, 3),
        "toml" => some(dice, TOML, 3),
        _ => some(dice, TEXT, 9),
    }
}

/// Calls the original hook once for each file, since a crash would hide the verdicts after it.
const DRIVER: &str = "
import contextlib, importlib, io, sys
hook = importlib.import_module('pre_commit_hooks.' + sys.argv[1])
for name in sys.stdin.read().split():
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            failed = importlib.reload(hook).main(sys.argv[2:] + [name])
    except Exception:
        failed = True
    if failed:
        print(name)
";

/// Runs xtask's hook, and returns the files that it fails.
fn failed_by_xtask(project: &Project) -> BTreeSet<String> {
    let outcome = project.stage().run("gate --format json").exits(1);
    outcome.fields("finding", "file").into_iter().collect()
}

/// Runs the original hook on `files`, and returns those that it fails.
fn failed_by_original(
    project: &Project,
    id: &str,
    argument: &str,
    files: &[(String, String)],
) -> BTreeSet<String> {
    let names: String = files.iter().map(|(name, _)| format!("{name}\n")).collect();
    project.write("names", names).stage();

    let module = match id {
        "trailing-whitespace" => "trailing_whitespace_fixer".to_owned(),
        _ => id.replace('-', "_"),
    };
    let mut python = project.tool(format!("{}/python", provided("STOCK_HOOKS")));
    python.args(["-c", DRIVER, &module]);
    if !argument.is_empty() {
        python.arg(argument);
    }
    python.stdin(std::fs::File::open(project.path("names")).unwrap());

    let outcome = finish(&mut python).passes();
    outcome.stdout.lines().map(str::to_owned).collect()
}

#[test]
#[ignore = "needs pre-commit-hooks 6.0.0"]
fn native_hooks_give_the_originals_verdicts_and_bytes() {
    let cases = [
        ("trailing-whitespace", "", "txt"),
        ("trailing-whitespace", "--markdown-linebreak-ext=md", "md"),
        ("trailing-whitespace", "--chars=a", "txt"),
        ("end-of-file-fixer", "", "txt"),
        ("mixed-line-ending", "", "txt"),
        ("mixed-line-ending", "--fix=no", "txt"),
        ("mixed-line-ending", "--fix=lf", "txt"),
        ("mixed-line-ending", "--fix=crlf", "txt"),
        ("fix-byte-order-marker", "", "txt"),
        ("check-merge-conflict", "--assume-in-merge", "txt"),
        ("detect-private-key", "", "txt"),
        ("check-json", "", "json"),
        ("check-yaml", "", "yaml"),
        ("check-yaml", "--allow-multiple-documents", "yaml"),
        ("check-yaml", "--unsafe", "yaml"),
        ("check-toml", "", "toml"),
        ("check-xml", "", "xml"),
    ];

    let mut differences = Vec::new();
    for (seed, (id, argument, kind)) in cases.into_iter().enumerate() {
        let ours = with_hooks(&stock(&format!(
            "{{id: {id}, files: ^f, args: [{argument}]}}"
        )));
        let theirs = Project::empty();
        let mut dice = Dice(seed as u64);
        let files: Vec<(String, String)> = (0..400)
            .map(|n| (format!("f{n}.{kind}"), generate(kind, &mut dice)))
            .collect();

        for (name, content) in &files {
            ours.write(name, content);
            theirs.write(name, content);
        }

        let failed = failed_by_xtask(&ours);
        let expected = failed_by_original(&theirs, id, argument, &files);
        assert!(expected.len() < files.len());

        let differing = files.iter().filter(|(name, _)| {
            failed.contains(name) != expected.contains(name) || ours.read(name) != theirs.read(name)
        });
        differences.extend(differing.take(6).map(|(name, content)| {
            format!(
                "{id} {argument} on {content:?}: the original fails it: {}",
                expected.contains(name)
            )
        }));
    }

    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
#[ignore = "needs pre-commit and its stock hooks"]
fn checks_of_modes_links_and_sizes_fail_where_the_originals_do() {
    let ids = [
        "check-added-large-files",
        "check-case-conflict",
        "check-symlinks",
        "destroyed-symlinks",
        "check-executables-have-shebangs",
        "check-shebang-scripts-are-executable",
        "no-commit-to-branch",
    ];

    let moves = [
        "head -c 600000 /dev/zero >big",
        "touch Readme",
        "ln -s nowhere broken",
        "rm link; printf README >link",
        "echo x >tool; chmod +x tool",
        "echo '#!/bin/sh' >s.sh",
        "git checkout -qb work",
    ];

    let types = [
        "file",
        "file",
        "symlink",
        "file",
        "text, executable",
        "text",
        "file",
    ];

    let folder = provided("STOCK_HOOKS");
    let mut originals = Vec::new();
    for (id, types) in ids.iter().zip(types) {
        let takes_files = !id.starts_with("no-");
        originals.push(format!(
            "entry: {folder}/{id}, types: [{types}], pass_filenames: {takes_files}"
        ));
    }

    for index in 0..moves.len() {
        let project = with_hooks(&stock(&ids.map(|id| format!("{{id: {id}}}")).join(", ")));
        project
            .write(
                "originals.yaml",
                local(&originals.iter().map(String::as_str).collect::<Vec<_>>()),
            )
            .write("README", "")
            .git("init");

        let script = format!(
            "ln -s README link; git add .; git commit -qm one; {}; {}; git add .",
            moves[index],
            moves[(index + 3) % moves.len()]
        );
        project.sh(&script).passes();

        let mut pre_commit = project.tool("pre-commit");
        pre_commit
            .args(["run", "-a", "-c", "originals.yaml"])
            .env("PRE_COMMIT_HOME", project.outside.join("peer"));
        let theirs = finish(&mut pre_commit).stdout;

        let ours = project.run("gate").stdout;

        for (number, id) in ids.iter().enumerate() {
            assert_eq!(
                ours.contains(&format!("failed ({id})")),
                theirs.contains(&format!("hook id: h{number}\n")),
                "{id} after {script}\n{ours}\n{theirs}"
            );
        }
    }
}

#[test]
#[ignore = "needs prek and pre-commit"]
fn another_language_is_handed_to_a_peer() {
    for peer in ["prek", "pre-commit"] {
        let project = with_hooks(&local(&[
            "language: docker_image, entry: img:1 lint, files: txt$",
        ]));

        // Stands in for docker, so that nothing is pulled.
        project.write_executable(
            "../bin/docker",
            "#!/bin/sh\ncase $1 in run) helper mark \"$@\"; exit 3;; *) echo {};; esac\n",
        );

        let link = project.outside.join("bin").join(peer);
        std::os::unix::fs::symlink(which::which(peer).unwrap(), link).unwrap();
        let path = format!(
            "{}/bin:{}:/usr/bin:/bin",
            project.outside.display(),
            crate::support::helper().parent().unwrap().display()
        );

        let state = project.outside.join("peer");
        let project = project
            .env("PATH", path)
            .env("PRE_COMMIT_HOME", &state)
            .env("PREK_HOME", &state);

        project
            .write("a.txt", "")
            .stage()
            .write("a.txt", "unstaged")
            .run("gate")
            .exits(1);

        assert!(
            project.marks().concat().ends_with("img:1 lint a.txt"),
            "{peer}: {:?}",
            project.marks()
        );
    }
}
