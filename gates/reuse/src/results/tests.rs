use super::state::Key;
use super::*;
use gates_config::eval::{Facts, testing};
use gates_config::plan::Request;
use gates_host::env::Env;
use gates_host::files;

struct Fixture {
    folder: tempfile::TempDir,
    config: String,
}

impl Fixture {
    fn new(gates: &str) -> Fixture {
        let checkout = Fixture {
            folder: tempfile::tempdir().unwrap(),
            config: format!("gate = [{gates}]"),
        };
        for name in ["a.c", "b.c", "out/a.o", "notes"] {
            checkout.write(name, "one");
        }
        checkout
    }

    fn write(&self, name: &str, text: &str) {
        files::write_atomic(&self.folder.path().join("root").join(name), text.as_bytes()).unwrap();
    }

    /// The key of the last gate.
    fn try_key(&self) -> Result<Key, KeyError> {
        let mut env = Env::default();
        env.set("GATES_HOME", self.folder.path().join("home"));
        let facts = Facts {
            root: self.folder.path().join("root"),
            ..testing::facts()
        };
        let plan = Plan::draft(
            testing::config(&self.config),
            facts,
            &env,
            &Request::default(),
        )
        .unwrap();
        let home = Home::locate(&env).unwrap();
        let owner = Owner::standalone();
        let results = Results::new(&home, &plan, RunKind::default());
        let index = plan.jobs.len() - 1;
        let upstream = &Upstream::default();
        let result = GateResult {
            results: &results,
            index,
            scope: &plan.scope,
            image: None,
            upstream,
            owner: &owner,
        };
        result.key_builder(Needs::Afresh).declared_key(index, None)
    }

    /// The files whose change changes the last gate's key.
    fn depends_on(&self) -> Vec<&'static str> {
        let changes_key = |name: &&str| {
            let before = self.try_key().unwrap().text;
            self.write(name, "another");
            before != self.try_key().unwrap().text
        };
        ["a.c", "b.c", "out/a.o", "notes"]
            .into_iter()
            .filter(changes_key)
            .collect()
    }
}

const LAST: &str = "{ name = 'last', sources = ['b.c'], steps = ['true'] }";

#[test]
fn a_key_holds_the_sources_less_the_gates_own_outputs() {
    let gate = "{ name = 'g', sources = ['**', '!notes'], outputs = ['out'], steps = ['true'] }";
    assert_eq!(Fixture::new(gate).depends_on(), ["a.c", "b.c"]);
}

#[test]
fn a_needed_gate_counts_by_its_outputs_or_else_its_sources_or_else_the_whole_tree() {
    let after =
        |keys: &str| Fixture::new(&format!("{{ name = 'first', {keys} }}, {LAST}")).depends_on();

    assert_eq!(
        after("sources = ['a.c'], outputs = ['out'], steps = ['true']"),
        ["b.c", "out/a.o"]
    );
    assert_eq!(after("sources = ['a.c'], steps = ['true']"), ["a.c", "b.c"]);
    assert_eq!(
        after("steps = ['true']"),
        ["a.c", "b.c", "out/a.o", "notes"]
    );
    assert_eq!(after("steps = [{ pre-commit = true }]"), ["b.c"]);
}

#[test]
fn a_gate_counts_through_any_that_stands_between() {
    for between in ["outputs = ['out']", "sources = ['out']"] {
        let first = "{ name = 'first', sources = ['a.c'], steps = ['true'] }";
        let checkout = Fixture::new(&format!(
            "{first}, {{ name = 'between', {between}, steps = ['true'] }}, {LAST}"
        ));
        assert_eq!(checkout.depends_on(), ["a.c", "b.c", "out/a.o"]);
    }
}

#[test]
fn a_key_does_not_grow_with_the_chain_before_it() {
    let inputs = |count: usize| {
        let chain: String = (0..count)
            .map(|n| format!("{{ name = 'g{n}', sources = ['a.c'], steps = ['true'] }},"))
            .collect();
        Fixture::new(&(chain + LAST))
            .try_key()
            .unwrap()
            .inputs
            .0
            .len()
    };
    assert_eq!(inputs(1), inputs(20));
}

#[test]
fn only_a_gates_own_mistake_fails_it() {
    let wrong = "{ name = 'wrong', sources = ['missing'], steps = ['true'] }";
    assert!(matches!(
        Fixture::new(wrong).try_key(),
        Err(KeyError::Mistake(_))
    ));
    assert!(matches!(
        Fixture::new(&format!("{wrong}, {LAST}")).try_key(),
        Err(KeyError::Uncertain(_))
    ));
}
