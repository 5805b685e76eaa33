//! The engine as a library, inside the test's own process.

#[path = "../e2e/support/mod.rs"]
#[allow(dead_code, unused_imports)]
mod support;

use std::sync::Arc;

use gates_config::plan::{Plan, Request};
use gates_engine::{CancelReason, CheckoutLock, Engine, Options};
use gates_host::env::Env;
use gates_host::process::Guardian;
use gates_host::store::Home;

use crate::support::{Project, xtask};

/// The environment that the project gives to a program.
fn environment(project: &Project) -> Env {
    let mut env = Env::inherited();
    for (name, value) in project.tool("any").get_envs() {
        env.set(name, value.unwrap_or_default());
    }
    env
}

/// No gate of these tests has a host.
struct NoHosts;

impl gates_engine::Checkout for NoHosts {
    fn top(&self) -> &std::path::Path {
        unreachable!()
    }

    fn content(&self) -> std::io::Result<gates_link::Content> {
        unreachable!()
    }

    fn accept(&self, _: &std::path::Path, _: &[&gates_host::RelPath]) -> std::io::Result<()> {
        unreachable!()
    }
}

/// Runs the default gates, and returns the exit code that the command line would give.
fn run(engine: &Engine, root: &std::path::Path, env: &Env) -> std::io::Result<u8> {
    let text = std::fs::read(root.join(gates_config::FILE))?;
    let config = Arc::new(
        gates_config::eval::load_saved_config(
            "gates.toml",
            str::from_utf8(&text).unwrap(),
            &Default::default(),
        )
        .unwrap(),
    );

    let facts = gates_toolchain::facts(&config, root, env, engine.owner())?;
    let plan = Plan::draft(config, facts, env, &Request::default())
        .and_then(Plan::preview)
        .unwrap();

    let home = Home::locate(env)?;
    let cancel = &engine.owner().cancel;
    let lock = CheckoutLock::take(&home, root, root, env, engine.events(), cancel)?;

    let summary = engine.run(
        &plan,
        &lock,
        Options::default(),
        &|_, _| unreachable!(),
        &NoHosts,
    )?;
    Ok(summary.exit_code)
}

#[test]
fn one_engine_runs_again_after_a_pass_and_after_a_failure() {
    let project = Project::empty();
    let engine = Engine::new(Guardian::new(xtask()));
    for code in [0, 1, 0] {
        project.config(&format!(
            "[[gate]]\nname = 'g'\nsteps = ['helper exit {code}']\ncleanup = ['helper mark {code}']"
        ));
        assert_eq!(
            run(&engine, &project.root, &environment(&project)).unwrap(),
            code
        );
        project.assert_nothing_pending();
    }

    assert_eq!(project.marks(), ["0", "1", "0"]);
}

#[test]
fn a_call_cancels_one_engine_and_leaves_another_alone() {
    let config = "[[gate]]\n\
                  name = 'g'\n\
                  steps = ['helper hold step']\n\
                  cleanup = ['helper mark {{ status }}']";
    let projects = [(); 2].map(|()| Project::new(config));
    let engines = [(); 2].map(|()| Engine::new(Guardian::new(xtask())));

    std::thread::scope(|threads| {
        let [cancelled, other] = [0, 1].map(|index| {
            let engine = &engines[index];
            let root = &projects[index].root;
            let env = environment(&projects[index]);
            threads.spawn(move || run(engine, root, &env).unwrap())
        });
        let [ended, kept] = projects.each_ref().map(|project| project.held("step"));

        engines[0].cancel(CancelReason::Request);
        assert_eq!(cancelled.join().unwrap(), 130);
        assert!(!ended.is_alive());

        kept.release();
        assert_eq!(other.join().unwrap(), 0);
    });

    assert_eq!(
        [projects[0].marks(), projects[1].marks()],
        [["cancelled"], ["passed"]]
    );
    assert!(run(&engines[0], &projects[0].root, &environment(&projects[0])).is_err());
}
