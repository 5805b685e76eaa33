//! A step: one action, and the keys around it.

use super::{Action, Condition, Map, Settings, Shape, Span, Spanned, Templated};
use crate::syntax::expr::Expr;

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
}

impl Step {
    pub fn settings(&self) -> Settings<'_> {
        Settings {
            env: &self.env,
            path: self.path.as_ref(),
            dir: self.dir.as_ref(),
            timeout: self.timeout.as_ref(),
            gpus: self.gpus.as_ref(),
        }
    }

    /// The templated keys that are evaluated for each item.
    pub fn values(&self) -> Vec<(&Templated, Shape)> {
        let name = self.name.iter().map(|name| (name, Shape::Text));
        let tests = self.tests.iter().map(|globs| (globs, Shape::Texts));
        self.settings()
            .values()
            .into_iter()
            .chain(self.action.values())
            .chain(name)
            .chain(tests)
            .collect()
    }

    /// The expressions that are evaluated for each item, which are all but those of `for-each`.
    pub(crate) fn item_exprs(&self) -> Vec<(&Expr, &Span)> {
        let mut exprs: Vec<_> = self
            .values()
            .into_iter()
            .flat_map(|(value, _)| value.exprs())
            .collect();
        exprs.extend(
            self.when
                .iter()
                .chain(&self.allow_failure)
                .flat_map(Condition::exprs),
        );
        exprs.extend(self.action.commands().into_iter().flat_map(Spanned::exprs));
        exprs
    }

    /// This step, and those that it runs before a retry.
    pub(crate) fn with_nested(&self) -> Vec<&Step> {
        std::iter::once(self)
            .chain(self.before_retry.iter().flat_map(Step::with_nested))
            .collect()
    }
}
