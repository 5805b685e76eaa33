//! Mistakes in the config: each is found before anything runs, and shown in place.

use crate::support::{Project, gate_of};

#[track_caller]
pub fn refused(config: &str, message: &str) {
    let project = Project::new(&format!("{config}\n[setup]\nsteps = ['helper mark ran']"));
    project
        .run("gate")
        .exits(2)
        .says(message)
        .says("--> .config/gates.toml:");
    assert!(project.marks().is_empty());
}

#[test]
fn an_error_shows_the_place_and_the_fix() {
    let outcome = Project::new("[[gate]]\nname = 'build'\nstep = ['true']\n")
        .run("gate")
        .exits(2);
    let expected = "\
error: unknown key `step`
 --> .config/gates.toml:4:1
  |
4 | step = ['true']
  | ^^^^
  |
  = help: did you mean `steps`?
";
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("", expected));
}

#[test]
fn an_error_in_a_long_command_names_its_own_line() {
    Project::with_command("echo one\necho two\necho `date`")
        .run("gate")
        .exits(2)
        .says("gates.toml:7:6")
        .says("write $(...)");
}

#[test]
fn all_unknown_names_are_reported_at_once_even_in_gates_that_are_not_selected() {
    let config = "[params]\n\
                  tag = { default = 'x' }\n\
                  [[gate]]\n\
                  name = 'a'\n\
                  [[gate]]\n\
                  name = 'b'\n\
                  when = 'params.tga == 1'\n\
                  needs = ['aa']\n\
                  steps = ['echo {{ rooot }}']";

    Project::new(config)
        .run("gate a")
        .exits(2)
        .says("did you mean `tag`?")
        .says("did you mean `a`?")
        .says("did you mean `root`?");
}

#[test]
fn mistakes_in_steps() {
    for (step, message) in [
        (
            "{ run = 'a', copy = { from = 'a', to = 'b' } }",
            "both `run` and `copy`",
        ),
        ("{ name = 'x' }", "has no action"),
        ("{ run = 'a', retrys = 1 }", "did you mean `retries`?"),
        ("{ run = 'a', timeout = 60 }", "expected a duration"),
        (
            "{ run = 'a', timeout = '5 parsecs' }",
            "expected a duration",
        ),
        ("{ run = 'a', before-retry = ['b'] }", "would never run"),
        (
            "{ run = 'a', capture = 'my-id' }",
            "a template would subtract",
        ),
        ("{ run = 'a', for-each = 'a b' }", "expected a list"),
        (
            "{ run = { linux = 'a', widnows = 'b' } }",
            "did you mean `windows`?",
        ),
        ("{ script = 'a' }", "needs a `shell`"),
        ("{ copy = { from = 'a' } }", "either `into` or `to`"),
        (
            "{ copy = { from = 'a', intoo = 'b' } }",
            "did you mean `into`?",
        ),
        (
            "{ archive = { from = 'a', to = 'a.rar' } }",
            "no known archive format",
        ),
        ("['a', 'b']", "{ run = [...] }"),
        ("'echo {{ item }}'", "only in a step with `for-each`"),
        ("'echo {{ status }}'", "only in cleanup"),
        (
            "'echo {{ captured.x }}', { run = 'a', capture = 'x' }",
            "not captured before this point",
        ),
        ("'echo {{ os | uper }}'", "did you mean `upper`?"),
        ("'echo {{ os.replace(1, 2) }}'", "no methods"),
        ("'echo ${{ os }}'", "GitHub's syntax"),
        ("'echo {{ os'", "never closed"),
        ("'docker inspect -f {{.Id}} x'", "for literal braces"),
        ("'echo {% if ci %}'", "statements are not supported"),
        ("{ run = 'a', when = 'ci && ci' }", "write `and`"),
        (
            "{ run = 'a', when = '{{ ci }} and {{ ci }}' }",
            "write names without braces",
        ),
        (
            "{ run = 'a', when = \"os == 'Linux'\" }",
            "`os` is never 'Linux'",
        ),
        (
            "{ run = 'a', when = \"ci == 'true'\" }",
            "leave the quotes out",
        ),
        (
            "{ copy = { from = 'a', into = '~/out' } }",
            "{{ env.HOME }}",
        ),
        ("{ run = 'a', dir = '$BUILD/x' }", "{{ env.BUILD }}"),
        (
            "{ run = 'a', env = { PATH = 'tools:$PATH' } }",
            "use the key `path`",
        ),
        ("{ run = 'a', when = 'os' }", "must be true or false"),
        ("{ run = 'a', when = 'os == linux' }", "write os == 'linux'"),
        (
            "'echo {{ env.NOT_SET_ANYWHERE }}'",
            "`env.NOT_SET_ANYWHERE` is not set",
        ),
        ("'echo {{ env.NOT_SET_ANYWHERE | lower }}/x'", "is not set"),
        ("'echo -D{{ [1, 2] }}'", "a list cannot be put into text"),
    ] {
        refused(&gate_of(step), message);
    }
}

#[test]
fn mistakes_outside_steps() {
    let gate = gate_of("'true'");
    for (config, message) in [
        (
            "[vars]\na = '{{ vars.b }}'\nb = 'x{{ vars.a }}'\n",
            "cycle: a -> b -> a",
        ),
        ("[vars]\nbuild-dir = 'x'\n", "a template would subtract"),
        ("[vars]\npython = 3.10\n", "3.10 would become 3.1"),
        ("[vars]\nday = 2024-01-01\n", "put it in quotes"),
        ("[vars]\nsdk = \"C:\\tools\"\n", "would vanish"),
        ("[vars]\nsdk = \"C:\\Program Files\"\n", "forward slashes"),
        (
            "[params]\nn = { type = 'int', default = 'x' }\n",
            "of type int",
        ),
        (
            "[params]\nn = { type = 'integer' }\n",
            "unknown value `integer`",
        ),
        (
            "[params]\nn = { default = 'c', choices = ['a', 'b'] }\n",
            "not one of the choices",
        ),
        ("[params]\nn = 'dev'\n", "{ default = \"dev\" }"),
        (
            "min-version = '99.0'\nfuture-key = 1\n",
            "needs xtask >=99.0",
        ),
        ("jobs = 0\n", "above 0"),
        ("[[gate]]\nname = 'g'\n", "two gates are named `g`"),
        ("[[gate]]\nsteps = []\n", "has no name"),
        ("[[gate]]\nname = 'first'\nneeds = ['g']\n", "needs itself"),
        ("[cleanup]\nneeds = ['g']\n", "means nothing here"),
    ] {
        refused(&format!("{config}{gate}"), message);
    }

    Project::empty()
        .write(".config/gates.toml", &gate)
        .run("gate")
        .exits(2)
        .says("no `version`");

    Project::empty()
        .write(".config/gates.toml", "version = 2")
        .run("gate")
        .exits(2)
        .says("only `version = 1`");

    Project::empty()
        .run("gate")
        .exits(2)
        .says("there is no .config/gates.toml");
}

/// The vars `v1` to `v{count}`. `value` gets the number of the var before.
fn chain_of_vars(count: usize, value: fn(usize) -> String) -> String {
    (1..=count)
        .map(|n| format!("v{n} = '{}'\n", value(n - 1)))
        .collect::<String>()
}

#[test]
fn limits_are_refusals() {
    let doubling = chain_of_vars(30, |n| format!("{{{{ vars.v{n} }}}}{{{{ vars.v{n} }}}}"));
    refused(
        &format!(
            "[vars]\nv0 = 'x'\n{doubling}{}",
            gate_of("'echo {{ vars.v30 }}'")
        ),
        "above the limit of 1048576 bytes",
    );

    let long = chain_of_vars(3000, |n| format!("{{{{ vars.v{n} }}}}"));
    refused(
        &format!("[vars]\nv0 = 'x'\n{long}{}", gate_of("'true'")),
        "deeper than the limit of 32",
    );

    refused(
        &format!(
            "[vars]\nv = {}{}\n{}",
            "[".repeat(40),
            "]".repeat(40),
            gate_of("'true'")
        ),
        "limit of 16 levels",
    );

    refused(
        &gate_of(&format!("'echo {{{{ {}1 }}}}'", "-".repeat(3000))),
        "limit of 2000 bytes",
    );

    refused(
        &gate_of("{ run = 'true', for-each = '{{ range(50000) }}' }"),
        "10000 items",
    );

    refused(
        &gate_of("{ run = 'true', retries = 1000000 }"),
        "limit of 100",
    );

    refused(
        &(0..1001)
            .map(|n| format!("[[gate]]\nname = 'g{n}'\n"))
            .collect::<String>(),
        "limit of 1000",
    );

    Project::new(&"#".repeat(2 << 20))
        .run("gate")
        .exits(2)
        .says("larger than the limit");
}

#[test]
fn the_deepest_expressions_that_are_allowed_evaluate() {
    let project = Project::with_steps(&format!(
        "'echo {{{{ {}1 }}}} {{{{ 1{} }}}}'",
        "-".repeat(1990),
        "+1".repeat(990)
    ));
    assert_eq!(project.output(), "1 991\n");
}

#[test]
fn files_as_people_save_them() {
    let text = "version = 1\r\n\
                [[gate]]\r\n\
                name = 'größe'\r\n\
                steps = ['''\r\n\
                echo ü \\\r\n  x\r\n\
                echo y\r\n\
                ''']\r\n";

    let utf16: Vec<u8> = format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();

    for bytes in [
        text.as_bytes(),
        format!("\u{feff}{text}").as_bytes(),
        &utf16,
    ] {
        assert_eq!(
            Project::empty().write(".config/gates.toml", bytes).output(),
            "ü x\ny\n"
        );
    }

    Project::empty()
        .write(".config/gates.toml", b"version = 1\n# gr\xf6\xdfe\n")
        .run("gate")
        .exits(2)
        .says("gates.toml:2")
        .says("save the file as UTF-8");
}

#[test]
fn the_root_is_found_from_below_and_with_flags() {
    let project = Project::with_command("helper folder");
    project.write("src/deep/file", "").write(
        "other.toml",
        format!("version = 1\n{}", gate_of("'echo other', 'helper folder'")),
    );
    assert_eq!(
        project
            .run("-C src/deep gate --format json")
            .passes()
            .step_output(),
        "my prøject\n"
    );
    assert_eq!(
        project
            .run("xtask gate --config other.toml --format json")
            .passes()
            .step_output(),
        "other\nmy prøject\n"
    );

    project.run("-C nowhere gate").exits(2).says("nowhere");
}

#[test]
fn keep_and_hermetic_are_refused_where_they_mean_nothing() {
    let cases = [
        ("hermetic = true", "so `hermetic` means nothing"),
        ("[setup]\nhermetic = true", "[setup] runs once"),
        ("[cleanup]\nhermetic = false", "[cleanup] runs once"),
        ("[cleanup]\nkeep = ['a']", "so `keep` means nothing"),
        ("keep = ['!a']", "names no file"),
        ("keep = ['{{ 1 // 0 }}']", "gates.toml:5"),
    ];

    for (keys, message) in cases {
        let project = Project::new(&format!(
            "[[gate]]\nname = 'g'\nsteps = ['helper mark ran']\n{keys}"
        ));
        project.run("gate").exits(2).says(message);
        assert!(project.marks().is_empty());
    }

    let allowed = "[[gate]]\nname = 'g'\nsources = ['a']\nhermetic = true\nkeep = ['b']\n[setup]\nkeep = ['c']";
    Project::new(allowed).write("a", "").run("gate").passes();
}
