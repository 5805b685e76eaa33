//! A step: one action, and the keys around it.

use super::Effect::{ChangesBuild, LeavesBuild};
use super::{
    Action, Condition, Evaluated, Key, Keys, Map, Settings, Shape, Span, Spanned, Templated,
};

/// A checked step. `StepTable` describes each key.
#[derive(Debug)]
pub struct Step {
    pub span: Span,
    pub action: Action,
    pub name: Option<Templated>,
    pub when: Option<Condition>,
    pub env: Map<Templated>,
    pub path: Option<Templated>,
    pub dir: Option<Templated>,
    pub timeout: Option<Templated>,
    pub gpus: Option<Templated>,
    pub allow_failure: Option<Condition>,
    pub retries: u32,
    pub before_retry: Vec<Step>,
    pub capture: Option<Spanned<String>>,
    pub for_each: Option<Templated>,
    pub is_interactive: bool,
    pub tests: Option<Templated>,
    pub allows_no_tests: bool,
    pub hint: Option<Templated>,
}

impl Step {
    /// The declaration of each key, with those of the step's action.
    pub fn keys(&self) -> Keys<'_> {
        let Self {
            name,
            when,
            env,
            path,
            dir,
            timeout,
            gpus,
            allow_failure,
            retries: _,
            before_retry: _,
            capture: _,
            for_each,
            is_interactive: _,
            tests,
            allows_no_tests: _,
            hint,
            action,
            span: _,
        } = self;

        let mut keys = vec![
            Key::templates("name", name, Shape::Text, LeavesBuild),
            Key::condition("when", when, ChangesBuild),
            Key::templates("env", env.values(), Shape::Text, ChangesBuild),
            Key::templates("path", path, Shape::Texts, ChangesBuild),
            Key::templates("dir", dir, Shape::Text, ChangesBuild),
            Key::templates("timeout", timeout, Shape::Duration, LeavesBuild),
            Key::templates("gpus", gpus, Shape::GpuCount, ChangesBuild),
            // These two decide what runs after a failure.
            Key::condition("allow-failure", allow_failure, ChangesBuild),
            Key::plain("retries", ChangesBuild),
            Key::sequence("before-retry", ChangesBuild),
            Key::plain("capture", ChangesBuild),
            Key::templates("for-each", for_each, Shape::List, ChangesBuild)
                .evaluated(Evaluated::BeforeItems),
            Key::plain("interactive", ChangesBuild),
            Key::templates("tests", tests, Shape::Texts, LeavesBuild),
            Key::plain("allow-no-tests", LeavesBuild),
            Key::templates("hint", hint, Shape::Text, LeavesBuild),
        ];
        keys.extend(action.keys().0);

        Keys(keys)
    }

    /// The keys that a gate has too.
    pub fn settings(&self) -> Settings<'_> {
        Settings {
            env: &self.env,
            path: self.path.as_ref(),
            dir: self.dir.as_ref(),
            timeout: self.timeout.as_ref(),
            gpus: self.gpus.as_ref(),
        }
    }

    pub(crate) fn is_pre_commit(&self) -> bool {
        matches!(self.action, Action::PreCommit(_))
    }

    /// Whether the action is `run` or `script`, the two that start the user's own programs.
    pub(super) fn is_command(&self) -> bool {
        matches!(self.action, Action::Run(_) | Action::Script { .. })
    }

    /// This step, and those that it runs before a retry.
    pub(crate) fn with_nested(&self) -> Vec<&Step> {
        std::iter::once(self)
            .chain(self.before_retry.iter().flat_map(Step::with_nested))
            .collect()
    }
}
