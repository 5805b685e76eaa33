//! The portable language.

use crate::config::refused;
use crate::support::{Project, gate_of};

#[test]
fn what_people_type_every_day() {
    for (command, expected) in [
        (
            r#"helper args 'a b' "c d" e\ f '' "" 'it'\''s' "q\"q""#,
            r#"["a b", "c d", "e f", "", "", "it's", "q\"q"]"#,
        ),
        (
            r#"helper args $WORDS ${WORDS}x "<$WORDS>" '$WORDS' \$WORDS $ a$"#,
            r#"["a *", "a *x", "<a *>", "$WORDS", "$WORDS", "$", "a$"]"#,
        ),
        (
            "helper args ${NOPE:-one two} ${NOPE:-} ${WORDS:-x} ${NOPE:-$WORDS}",
            r#"["one two", "", "a *", "a *"]"#,
        ),
        (
            r#"helper args 'C:\a\b' "C:\Program Files\x" a#b {} \; # note"#,
            r#"["C:\\a\\b", "C:\\Program Files\\x", "a#b", "{}", ";"]"#,
        ),
        (
            "helper args -DARCH='80-real;86-real' \\\n  --last",
            r#"["-DARCH=80-real;86-real", "--last"]"#,
        ),
        (
            "true && echo yes || echo no; false || echo rescued",
            "yes\nrescued",
        ),
        ("false && echo no || echo else", "else"),
        ("! false && ! helper exit 1 && echo negated", "negated"),
        ("echo abc | helper upper | cat", "ABC"),
        (
            "helper warn quiet 2>/dev/null; helper warn loud 2>&1 | helper upper",
            "LOUD",
        ),
        (
            "helper say out + warn err > f 2>&1; echo more >> f; helper upper < f",
            "OUT\nERR\nMORE",
        ),
        (
            "helper say out + warn err &> f; cat f f",
            "out\nerr\nout\nerr",
        ),
        (
            "helper warn err + say out 2>&1 >f | helper upper; cat f",
            "ERR\nout",
        ),
        ("echo up >&2; echo -n a; echo b > /dev/stderr", "up\nab"),
        (
            "A=1 helper env A; helper env A; B=2; echo $B; helper env B; export B C=3; \
             helper env B C",
            "A=1\nA=(unset)\n2\nB=(unset)\nB=2\nC=3",
        ),
        (
            "mkdir -p a/b && cd a/b && helper folder && cd .. && helper folder",
            "b\na",
        ),
        (
            "touch f; test -f f && [ ! -d f ] && [ 2 -lt 10 ] && test a != b && test -z '' && \
             echo sound",
            "sound",
        ),
        ("no-such-program 2>/dev/null || echo fallback", "fallback"),
        (
            "sleep 0.01; sleep 10ms; echo before; exit 0; echo after",
            "before",
        ),
    ] {
        assert_eq!(
            Project::with_command(command).env("WORDS", "a *").output(),
            format!("{expected}\n"),
            "{command}"
        );
    }
}

#[test]
fn any_failing_line_or_stage_fails_the_step() {
    for (command, code) in [
        ("helper exit 3\nhelper mark late", 3),
        ("helper exit 3; helper mark late", 3),
        ("helper exit 4 && true\nhelper mark late", 4),
        ("helper exit 5 | cat", 5),
        ("helper exit 6 || exit", 6),
        ("exit 9 || helper mark late", 9),
        ("! helper exit 8 | true", 8),
        ("cat missing", 1),
        ("echo x > no/such/folder", 1),
    ] {
        let project = Project::with_command(command);
        let outcome = project.run("gate --format json").exits(1);
        assert_eq!(
            outcome.events("step-finished")[0]["exit-code"],
            code,
            "{command}"
        );
        assert!(project.marks().is_empty(), "{command}");
    }

    Project::with_command("! no-such-program")
        .run("gate")
        .exits(1)
        .says("it is not on PATH");

    Project::with_command("echo $NOT_SET_ANYWHERE || true")
        .run("gate")
        .exits(1)
        .says("${NOT_SET_ANYWHERE:-}");
}

#[test]
fn what_is_not_supported_is_refused_when_the_config_loads() {
    for (command, message) in [
        ("echo \"`date`\"", "backticks"),
        ("echo $((1+1))", "arithmetic"),
        ("echo $?", "no `$?`"),
        ("echo ${A%.c}", "${NAME:-default}"),
        ("server &", "background jobs"),
        ("f() { make; }", "functions"),
        ("cat <<END", "here-documents"),
        ("while true; do echo; done", "no `while`"),
        ("set +e", "always fails the step"),
        ("source env.sh", "no `source`"),
        ("cp a.{h,c} b", "brace expansion"),
        ("cp -u a b", "no flag `-u`"),
        ("echo a 3> f", "streams other than"),
        ("echo \"open", "never closed"),
        ("echo a |", "a command is missing"),
        ("echo a >", "names no file"),
        ("[ -f a", "has no `]`"),
        (r"C:\tools\cmake.exe --version", "backslash would vanish"),
        (r"rm build\*.obj", "backslash would vanish"),
        (r"cd build\{{ os }}", "backslash would vanish"),
        (r#"cd "C:\work\""#, "backslash would vanish"),
        (r#"cd "\\server\share""#, "backslash would vanish"),
    ] {
        refused(&gate_of(&format!("'''\n{command}\n'''")), message);
    }
}

#[test]
fn written_wildcards_glob_and_values_do_not() {
    let command =
        "helper args *.c '*.c' {{ vars.star }} {{ vars.dir }}/*.h src/**/*.h ?.[ch] none*";
    let project = Project::new(&format!(
        "[vars]\nstar = '*.c'\ndir = 'd[1]'\n{}",
        gate_of(&format!("\"{command}\""))
    ));

    for name in [
        "b.c",
        "a.c",
        ".hidden.c",
        "d[1]/x.h",
        "d1/wrong.h",
        "src/y.h",
        "src/deep/z.h",
    ] {
        project.write(name, "");
    }

    let expected = r#"["a.c", "b.c", "*.c", "*.c", "d[1]/x.h", "src/deep/z.h", "src/y.h", "a.c", "b.c", "none*"]"#;
    assert_eq!(project.output().trim(), expected);
}

#[test]
fn a_list_of_arguments_is_never_parsed() {
    let project = Project::with_steps(
        r#"{ run = ['helper', 'args', '$HOME', '*', 'a b', '', 'C:\x', '{{ [1, "2 3"] }}', 4] }"#,
    );
    assert_eq!(
        project.output().trim(),
        r#"["$HOME", "*", "a b", "", "C:\\x", "1", "2 3", "4"]"#
    );
}

#[test]
fn a_cd_and_an_export_last_one_step() {
    let project = Project::with_steps("'mkdir a; cd a; export X=1', 'helper folder + env X'");
    assert_eq!(project.output(), "my prøject\nX=(unset)\n");
}

#[test]
fn a_script_is_not_a_template_and_gets_values_through_env() {
    let step = "{ shell = { linux = 'sh', windows = 'cmd' }, env = { V = '{{ 6 * 7 }}' }, \
                script = { linux = 'echo {{ $V }}', windows = 'echo {{ %V% }}' } }";
    assert_eq!(Project::with_steps(step).output().trim(), "{{ 42 }}");
}

#[test]
fn a_failing_line_fails_a_shell_script() {
    let project = Project::with_steps(
        "{ shell = 'bash', script = \"false | helper upper\\nhelper mark late\" }",
    );
    project.run("gate").exits(1);
    assert!(project.marks().is_empty());
}

#[cfg(windows)]
#[test]
fn batch_files_are_found_without_their_ending() {
    let project = Project::with_command("./tool first");
    assert_eq!(
        project
            .write("tool.cmd", "@echo got %1\r\n")
            .output()
            .trim(),
        "got first"
    );
}

#[cfg(unix)]
#[test]
fn a_timeout_ends_a_wait_for_a_named_pipe() {
    for command in ["cat pipe", "echo x > pipe"] {
        let project = Project::with_steps(&format!(
            "'mkfifo pipe', {{ run = '{command}', timeout = '50ms' }}"
        ));
        project.run("gate").exits(1).says("timed out");
    }
}
