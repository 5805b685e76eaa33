//! The default of `jobs`, which follows the memory that a gate's compiles have taken.

use crate::support::{Project, gate_of};

/// Runs xtask with `-v`, and returns the MiB that earlier runs have shown, if they count.
#[track_caller]
fn measured(project: &Project, command: &str) -> Option<u64> {
    let outcome = project.run(&format!("{command} -v")).says("jobs is ");
    let (_, rest) = outcome.stdout.split_once("took up to ")?;
    let (mib, _) = rest.split_once(" MiB").unwrap();
    Some(mib.parse::<f64>().unwrap() as u64)
}

/// A build of one object, which takes as many MiB as the file `size` says.
fn building(more_steps: &str) -> Project {
    let project = Project::with_steps(&format!(
        "'helper occupy $(cat size) + remake out/a.o a.c + sleep 200 + say {{{{ jobs }}}}', {more_steps}"
    ));
    project
        .write(".gitignore", "out/\n")
        .write("size", "150")
        .write("a.c", "")
        .commit();
    project
}

#[test]
fn a_full_build_is_measured_and_a_smaller_rebuild_or_another_step_changes_nothing() {
    let project = building("'helper occupy 300'");
    assert_eq!(measured(&project, "run g"), None);

    project.write("size", "1");
    let first = measured(&project, "run g").unwrap();
    assert!((150..250).contains(&first), "{first}");
    assert_eq!(measured(&project, "run g"), Some(first));

    project.write("size", "260").run("run g").passes();
    assert!(measured(&project, "run g").unwrap() >= 260);
    project.run("run g -v -j 5").says("jobs is 5: -j or");
}

#[test]
fn a_build_that_fails_or_goes_on_from_the_users_own_shows_too_little() {
    let project = building("'false'");
    project.run("gate").exits(1);
    assert_eq!(measured(&project, "gate"), None);

    let project = building("'cat out/b.o'");
    project.write("out/b.o", "").run("run g").passes();
    assert_eq!(measured(&project, "run g"), None);
}

#[test]
fn what_is_learnt_enters_no_key() {
    let step = "'helper remake out/a.o a.c + say {{ jobs }} + mark ran'";
    let project = Project::new(&format!(
        "env.MAKEFLAGS = '-j{{{{ jobs }}}}'\n{}sources = 'a.c'\noutputs = 'out'",
        gate_of(step)
    ));
    project
        .write(".gitignore", "out/\n")
        .write("a.c", "")
        .commit();

    for command in ["gate", "gate", "gate -j 7"] {
        project.run(command).passes();
    }
    assert_eq!(project.marks(), ["remade out/a.o", "ran"]);
}

#[test]
#[ignore = "needs ccache and sccache"]
fn a_compile_counts_through_either_cache_and_a_hit_does_not() {
    // The assembler takes some 90 MiB for these labels, and writes none of them.
    let source = r#"asm(".macro m\n.L\\@:\n.endm\n.rept 800000\nm\n.endr");"#;

    for cache in ["ccache", "sccache"] {
        let project = Project::new(&format!(
            "cache.compiler = '{cache}'\n{}wrap-compilers = true",
            gate_of("'cc -c a.c -o a.o && echo {{ jobs }}'")
        ));
        project
            .write(".gitignore", "*.o\n")
            .write("a.c", source)
            .commit();

        project.run("gate").passes();
        let cold = measured(&project, "gate --force").unwrap();
        assert!(cold >= 70, "{cache}: {cold}");
        assert_eq!(measured(&project, "gate --force"), Some(cold));

        // Another gate has only ever had hits.
        project.config(
            &project
                .read(".config/gates.toml")
                .replace("version = 1", "")
                .replace("'g'", "'h'"),
        );
        project.remove("a.o").run("gate").passes();
        assert_eq!(measured(&project, "gate --force"), None);
    }
}
