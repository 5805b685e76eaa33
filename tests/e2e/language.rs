//! The portable language beside bash.

use crate::support::Project;

fn with_flags(command: &str) -> Project {
    Project::with_command(command)
        .env("CFLAGS", "-Ia -DB")
        .env("FOLDER", "a b")
}

#[test]
fn an_unquoted_value_with_several_flags_is_refused() {
    with_flags("helper args $CFLAGS || true")
        .run("gate")
        .exits(1)
        .says("$CFLAGS holds several flags")
        .says("write {{ env.CFLAGS | shellwords }}")
        .says("write \"$CFLAGS\"");

    for command in [
        "helper args {{ env.CFLAGS }}",
        "helper args -I${UNSET:-$CFLAGS}",
        "helper args $(echo $CFLAGS)",
        "helper args -I$(echo $CFLAGS)",
        "for folder in $FOLDER; do true; done",
    ] {
        with_flags(command)
            .run("gate")
            .exits(1)
            .says("holds several");
    }
}

#[test]
fn a_value_that_can_only_mean_one_argument_stays_one() {
    let project = with_flags(
        "echo $CFLAGS; helper args \"$CFLAGS\" \"{{ env.CFLAGS }}\" -DF=$CFLAGS $FOLDER \
         {{ [env.CFLAGS] }} $(echo *.txt) {{ env.CFLAGS | shellwords }}",
    );

    project.write("a -b.txt", "").run("gate").passes().says(
        r#"["-Ia -DB", "-Ia -DB", "-DF=-Ia -DB", "a b", "-Ia -DB", "a -b.txt", "-Ia", "-DB"]"#,
    );
}

#[test]
fn an_unquoted_substitution_is_one_argument_for_each_line() {
    let project = Project::with_command(
        "helper args $(cat list) $(true) \"$(cat list)\"; [ -n $(cat list) ]; ! [ -n $(true) ]",
    );
    project
        .write("list", "a b\r\n\n*\n")
        .run("gate")
        .passes()
        .says(r#"["a b", "*", "a b\n\n*"]"#);

    let project = Project::with_command("cp a b $(true)");
    project.write("a", "a").write("b", "b").run("gate").exits(1);
    assert_eq!(project.read("b"), "b");
}

/// The gate is cached only if its programs are known, and never after `maker` has changed.
fn check_that_maker_counts(steps: &str, is_known: bool) {
    let config = format!("{}sources = 'a'", crate::support::gate_of(steps));
    let project = crate::support::on_path(Project::new(&config), &["bin"]);
    let maker = project.fake_tool("bin/maker", "made");
    project.write("a", "").settle().run("gate").passes();
    assert_eq!(
        project.run("gate").passes().stdout.contains("cached"),
        is_known,
        "{steps}"
    );

    crate::support::finish(project.tool("helper").args(["append", "more"]).arg(maker)).passes();
    project.run("gate").passes().never_says("cached");
}

#[test]
fn a_program_inside_a_block_counts_in_the_key() {
    for (command, is_known) in [
        ("echo $(maker)", true),
        ("if true; then maker; fi", true),
        ("for tool in maker; do ( $tool ); done", true),
        ("M=$(command -v maker); $M a", false),
        ("if true; then M=maker; else M=other; fi; $M", false),
        ("for tool in $(echo maker); do $tool; done", false),
    ] {
        check_that_maker_counts(&format!("'{command}'"), is_known);
    }
}

#[test]
fn a_program_in_a_step_that_uses_a_capture_counts_in_the_key() {
    for (step, is_known) in [
        ("'{{ captured.name }} a'", false),
        (
            "{ for-each = '{{ captured.name | shellwords }}', run = 'maker {{ item }}' }",
            true,
        ),
        (
            "{ for-each = '{{ captured.name | shellwords }}', run = '{{ item }} a' }",
            false,
        ),
        ("{ env.V = '{{ captured.name }}', run = 'maker $V' }", true),
        ("{ env.V = '{{ captured.name }}', run = '$V a' }", false),
        ("{ path = '{{ captured.name }}', run = 'maker' }", false),
    ] {
        check_that_maker_counts(
            &format!("{{ run = 'echo maker', capture = 'name' }}, {step}"),
            is_known,
        );
    }
}

/// `gate_keys` may name a container.
#[cfg(unix)]
fn check_conditions(gate_keys: &str) {
    let broken = [
        "! sh -c 'exit 2'",
        "! sh -c 'exit 113'",
        "! sh -c 'kill -KILL $$'",
        "! grep x < missing",
        "! { grep x; } < missing",
        "! grep x a > missing/out",
        "! grep x < $(false)",
        "! cat missing | grep x",
        "! cat missing 2>&1 | grep x",
        "! sh -c 'echo trouble >&2; exit 1' | grep x",
        "if grep x missing || grep x a; then true; fi",
    ];
    let answered = [
        "! grep x < a",
        "! grep x a | grep -v y",
        "! { grep x missing || false; }",
        "if command -v missing || cd missing || grep x a; then false; fi",
    ];

    let mut config = String::new();
    let mut expected = Vec::new();
    for (commands, outcome) in [(&broken[..], "failed"), (&answered[..], "passed")] {
        for command in commands {
            config += &format!("{{ allow-failure = true, run = \"{command}\" }},\n");
            expected.push(outcome);
        }
    }

    let project = Project::new(&format!(
        "[[gate]]\nname = 'g'\n{gate_keys}\nsteps = [{config}]"
    ));
    let outcome = project
        .write("a", "word")
        .run("gate --format json")
        .passes();
    assert_eq!(outcome.fields("step-finished", "outcome"), expected);
}

#[test]
fn only_exit_code_1_is_a_no() {
    Project::with_command("! helper exit 1")
        .run("gate")
        .passes();
    Project::with_command("if helper exit 128; then true; fi")
        .run("gate")
        .exits(1)
        .says("exit code 128 is no answer to `if` or `!`");

    #[cfg(unix)]
    check_conditions("");
}

#[test]
#[cfg(unix)]
#[ignore = "needs Docker and busybox-static"]
fn only_exit_code_1_is_a_no_in_a_container() {
    let image = crate::containers::image();
    check_conditions(&format!("container.image = '{image}'"));
}

#[cfg(unix)]
mod beside_bash {
    use crate::support::{Dice, Project, finish};

    /// Makes random scripts that must behave as they do in bash. So they avoid the intended
    /// differences: every value is quoted, and a command can fail only where bash's `-e` would see
    /// it, or as the last of its block.
    struct Generator(Dice);

    const PATTERNS: [&str; 5] = ["*.txt", "sub/*", "none*", "'a  b'", "\\*"];
    const PLAIN_WORDS: [&str; 5] = ["a", "fi", "done", "x=1", "}"];
    const MAY_FAIL: [&str; 5] = [
        "false",
        "test \"$x\" = a",
        "[ -d sub ]",
        "(exit 1)",
        "cat none 2>/dev/null",
    ];
    const NEVER_FAIL: [&str; 4] = [
        "set -eu",
        "(cd sub && echo *)",
        "cat a.txt",
        "set -o pipefail",
    ];

    impl Generator {
        fn one_of(&mut self, choices: &[&str]) -> String {
            self.0.pick(choices).to_owned()
        }

        fn word(&mut self, depth: usize) -> String {
            match self.0.below(if depth == 0 { 5 } else { 7 }) {
                0 => "\"$x\"".to_owned(),
                1 => "\"${unset:-d $y}\"".to_owned(),
                2 => self.one_of(&PATTERNS),
                3 | 4 => self.one_of(&PLAIN_WORDS),
                _ => format!("\"p$( {})\"", self.block(depth - 1, false)),
            }
        }

        /// One to three lines, of which only the last may fail.
        fn block(&mut self, depth: usize, may_fail: bool) -> String {
            let mut lines = Vec::from_iter((0..self.0.below(3)).map(|_| self.line(depth, false)));
            lines.push(self.line(depth, may_fail));
            lines.join(self.0.pick(&["; ", "\n"]))
        }

        /// A command with up to `depth` levels of others nested in it.
        fn line(&mut self, depth: usize, may_fail: bool) -> String {
            let inner = depth.saturating_sub(1);
            match self.0.below(if depth == 0 { 4 } else { 13 }) {
                0 if may_fail => self.one_of(&MAY_FAIL),
                0 | 1 => format!("echo {} {}", self.word(depth), self.word(depth)),
                2 => format!(
                    "{}={}",
                    self.0.pick(&["x", "y"]),
                    self.0.pick(&["a", "'b c'", "\"$y.\""])
                ),
                3 => self.one_of(&NEVER_FAIL),
                4 => format!(
                    "if {}; then {}; fi",
                    self.block(inner, true),
                    self.block(inner, false)
                ),
                5 => {
                    let [first, second] = [(); 2].map(|()| self.block(inner, true));
                    let [one, two, three] = [(); 3].map(|()| self.block(inner, may_fail));
                    format!(
                        "if ! {{ {first}; }}; then {one}\n\
                         elif {second}\n\
                         then {two}; else {three}; fi"
                    )
                }
                6 => format!(
                    "for x in {} {}; do {}; done",
                    self.word(0),
                    self.word(inner),
                    self.block(inner, false)
                ),
                7 => format!("( {} )", self.block(inner, may_fail)),
                8 => format!(
                    "{{ {}; }} || {{ {}; }}",
                    self.block(inner, true),
                    self.block(inner, may_fail)
                ),
                9 => format!("true | {{ {}; }}", self.block(inner, may_fail)),
                10 => format!(
                    "{{ {}; }} > out{depth} 2>&1; cat < out{depth}",
                    self.block(inner, false)
                ),
                11 if may_fail => format!("unread=\"$( {})\"", self.block(inner, true)),
                11 => format!("y=\"v$( {})\"", self.block(inner, false)),
                _ => "for y in 1 2; do echo \"$y\"; done | { cat; echo end; } | cat".to_owned(),
            }
        }
    }

    /// Runs this many scripts in bash and in xtask. `gate_keys` may name a container.
    fn compare(scripts: u64, gate_keys: &str) {
        let mut config = String::new();
        let mut expected = Vec::new();
        let project = Project::empty();

        for seed in 0..scripts {
            let mut generator = Generator(Dice(seed));
            let script = format!(
                "x=a; y=b\n{}\n{}",
                generator.block(3, true),
                generator.line(2, true)
            );
            project
                .write(&format!("{seed}/a.txt"), "text\n")
                .write(&format!("{seed}/sub/in it"), "");
            let mut bash = project.tool("bash");
            let bash = finish(
                bash.args(["-e", "-o", "pipefail", "-c", &script])
                    .current_dir(project.path(&seed.to_string())),
            );

            config +=
                &format!("{{ dir = '{seed}', allow-failure = true, run = '''\n{script}\n''' }},\n");
            expected.push((script, bash.stdout, bash.code.unwrap()));
        }

        project.config(&format!(
            "[[gate]]\nname = 'g'\n{gate_keys}\nsteps = [{config}]"
        ));
        let outcome = project.run("gate --format json").passes();
        let output = outcome.events("output");
        let finished = outcome.events("step-finished");

        for (index, (script, stdout, code)) in expected.iter().enumerate() {
            let own: String = output
                .iter()
                .filter(|event| event["step"] == index + 1)
                .map(|event| event["text"].as_str().unwrap())
                .collect();
            assert_eq!(
                (&own, finished[index]["exit-code"].as_i64()),
                (stdout, Some((*code).into())),
                "\n{script}"
            );
        }
    }

    #[test]
    #[ignore = "needs bash"]
    fn seeded_scripts_print_and_exit_as_under_bash() {
        compare(crate::fuzz::cases() as u64 / 10, "");
    }

    #[test]
    #[ignore = "needs bash, Docker and busybox-static"]
    fn and_so_they_do_in_a_container() {
        compare(
            5,
            &format!("container.image = '{}'", crate::containers::image()),
        );
    }

    #[test]
    fn cp_keeps_a_link_with_capital_p() {
        let project =
            Project::with_command("cp -P link copy; test -L copy; cp link plain; test ! -L plain");
        std::os::unix::fs::symlink("a", project.write("a", "").path("link")).unwrap();
        project.run("gate").passes();
    }
}
