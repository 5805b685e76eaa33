//! A `runs-on` as the labels of a runner. The provider picks a runner before xtask starts, so the
//! parts that depend on a param or a variable are left for the provider to fill in.

use std::collections::BTreeSet;
use std::sync::Arc;

use gates_config::eval::Scope;
use gates_config::syntax::expr::Expr;
use gates_config::syntax::template::{Piece, Template};
use gates_config::{Node, Param, ParamType, Problem, Span, Templated, syntax};
use gates_host::Os;
use serde_json::Value;

use super::model::{Label, LabelPiece, ParamSource, PipelineParam, Runner, RunnerCase};
use super::params::text_of;
use super::planner::{Planner, is_fixed};

const MAX_CASES: usize = 32;

/// The value of each param and variable while the shape of a `runs-on` is checked.
const STAND_IN: &str = "label";

impl Runner<'_> {
    /// The system that the labels name, if they name the same in every case.
    pub(super) fn os(&self) -> Option<Os> {
        match self {
            Runner::Labels(labels) => os_named_by(labels),
            Runner::Cases(cases) => {
                let first = os_named_by(&cases.first()?.labels);
                let all_agree = cases.iter().all(|case| os_named_by(&case.labels) == first);
                if all_agree { first } else { None }
            }
        }
    }
}

impl<'a> Label<'a> {
    fn of_text(text: String) -> Label<'a> {
        Label(vec![LabelPiece::Text(text)])
    }

    fn push(&mut self, piece: LabelPiece<'a>) {
        match (self.0.last_mut(), piece) {
            (Some(LabelPiece::Text(last)), LabelPiece::Text(text)) => last.push_str(&text),
            (_, piece) => self.0.push(piece),
        }
    }
}

/// What one `{{ }}` of a `runs-on` stands for.
enum Reference<'a> {
    /// A value that the cell and the system decide.
    Fixed,
    /// An entry of `[vars]` whose value is not fixed.
    Var(&'a Templated),
    Param(PipelineParam<'a>),
    Variable {
        name: String,
        default: Option<String>,
    },
    /// Any other expression, which a provider cannot evaluate.
    Computed,
}

impl<'a> Planner<'a> {
    pub(super) fn default_runner(&self, os: Os) -> Runner<'a> {
        let label = match self.config.tools.get("cuda") {
            Some(_) => (self.provider.default_cuda_label)(os),
            None => (self.provider.default_label)(os),
        };
        Runner::Labels(Vec::from_iter(label.map(str::to_owned).map(Label::of_text)))
    }

    /// `scope` has the cell and the system.
    pub(super) fn runner(&self, scope: &Scope, runs_on: &Templated) -> Result<Runner<'a>, Problem> {
        let mut unknown = self.config.uses(runs_on.exprs());
        unknown.retain(|name| !is_fixed(name) && !self.has_only_its_default(name));
        if unknown.is_empty() {
            return Ok(Runner::Labels(self.evaluate(scope, runs_on)?));
        }

        if let Some(with_stand_ins) = self.with_stand_ins(scope, runs_on) {
            // The evaluator refuses what can be no label, such as a table or a list inside text.
            self.evaluate(&with_stand_ins, runs_on)?;
            return Ok(Runner::Labels(self.labels_in_pieces(scope, runs_on)?));
        }

        if let Some(cases) = self.cases(scope, runs_on, &unknown)? {
            return Ok(Runner::Cases(cases));
        }

        let provider = self.provider.name;
        let names = Vec::from_iter(unknown).join(", ");
        let message = format!("{provider} cannot choose a runner by {names} in this way");
        let hint = "use a param or `env.NAME` as it is, or choose by a param that is a bool or \
                    has `choices`";
        Err(Problem::new(&runs_on.span, message, hint))
    }

    fn has_only_its_default(&self, dotted: &str) -> bool {
        self.param_named(dotted)
            .is_some_and(|param| param.source == ParamSource::Default)
    }

    /// The labels, with the values that params and variables have in `scope`.
    fn evaluate(&self, scope: &Scope, runs_on: &Templated) -> Result<Vec<Label<'a>>, Problem> {
        let labels = scope.texts(runs_on).map_err(|error| error.problem)?;

        if labels.is_empty() || labels.iter().any(String::is_empty) {
            let hint = "give it a runner's label";
            return Err(Problem::new(&runs_on.span, "this names no runner", hint));
        }

        Ok(labels.into_iter().map(Label::of_text).collect())
    }

    fn reference(&self, expr: &Expr, span: &Span) -> Reference<'a> {
        let names = self.config.uses([(expr, span)]);
        if names.iter().all(|name| is_fixed(name)) {
            return Reference::Fixed;
        }

        let source = expr.source().trim();
        if let Some(name) = source.strip_prefix("vars.")
            && let Some(value) = self.config.vars.get(name)
        {
            return Reference::Var(value);
        }

        if let Some(param) = self.param_named(source)
            && param.definition.kind() != ParamType::List
        {
            return Reference::Param(param);
        }

        variable_reference(expr.source()).unwrap_or(Reference::Computed)
    }

    /// A scope in which each param and variable of `runs_on` has some text. `None` unless `runs_on`
    /// holds them all as they are.
    fn with_stand_ins(&self, scope: &Scope, runs_on: &Templated) -> Option<Scope> {
        let mut scope = scope.clone();
        let mut unvisited = runs_on.exprs();

        while let Some((expr, span)) = unvisited.pop() {
            match self.reference(expr, span) {
                Reference::Fixed => {}
                Reference::Var(value) => unvisited.extend(value.exprs()),
                Reference::Param(param) => set_param(&mut scope, param, STAND_IN.into()),
                Reference::Variable { name, .. } => {
                    scope.environment.variables.set(&name, STAND_IN);
                }
                Reference::Computed => return None,
            }
        }
        Some(scope)
    }

    /// The labels of a value that evaluates with stand-ins, with a piece for each param and
    /// variable.
    fn labels_in_pieces(
        &self,
        scope: &Scope,
        value: &Templated,
    ) -> Result<Vec<Label<'a>>, Problem> {
        let value = scope.on_this_system(value).unwrap_or(value);

        match &value.node {
            Node::List(items) => {
                let mut labels = Vec::new();
                for item in items {
                    labels.extend(self.labels_in_pieces(scope, item)?);
                }
                Ok(labels)
            }
            Node::Text(template) => match template.sole_expression() {
                Some(expr) => self.labels_of_expr(scope, expr, &value.span),
                None => Ok(vec![self.joined_label(scope, template, &value.span)?]),
            },
            _ => fixed_labels(scope, value),
        }
    }

    fn joined_label(
        &self,
        scope: &Scope,
        template: &Template,
        span: &Span,
    ) -> Result<Label<'a>, Problem> {
        let mut label = Label::default();

        for piece in &template.0 {
            match piece {
                Piece::Text(text) => label.push(LabelPiece::Text(text.clone())),
                Piece::Expr(expr) => {
                    let parts = self.labels_of_expr(scope, expr, span)?;
                    for inner in parts.into_iter().flat_map(|part| part.0) {
                        label.push(inner);
                    }
                }
            }
        }
        Ok(label)
    }

    fn labels_of_expr(
        &self,
        scope: &Scope,
        expr: &Expr,
        span: &Span,
    ) -> Result<Vec<Label<'a>>, Problem> {
        let piece = match self.reference(expr, span) {
            Reference::Param(param) => LabelPiece::Param(param),
            Reference::Variable { name, default } => LabelPiece::Variable { name, default },
            Reference::Var(value) => return self.labels_in_pieces(scope, value),
            Reference::Fixed | Reference::Computed => {
                let alone = Templated {
                    span: *span,
                    node: Node::Text(Template(vec![Piece::Expr(expr.clone())])),
                };
                return fixed_labels(scope, &alone);
            }
        };

        Ok(vec![Label(vec![piece])])
    }

    /// The labels for each combination of the `unknown` names' values. `None` unless all are
    /// params with few values.
    fn cases(
        &self,
        scope: &Scope,
        runs_on: &Templated,
        unknown: &BTreeSet<String>,
    ) -> Result<Option<Vec<RunnerCase<'a>>>, Problem> {
        let Some(combinations) = self.combinations(unknown) else {
            return Ok(None);
        };

        let mut cases = Vec::new();
        for combination in combinations {
            let mut scope = scope.clone();
            let mut values = Vec::new();
            for (param, value) in combination {
                values.push((param, text_of(&value)));
                set_param(&mut scope, param, value);
            }

            let labels = self.evaluate(&scope, runs_on)?;
            cases.push(RunnerCase { values, labels });
        }
        Ok(Some(cases))
    }

    fn combinations(
        &self,
        names: &BTreeSet<String>,
    ) -> Option<Vec<Vec<(PipelineParam<'a>, Value)>>> {
        let mut combinations = vec![Vec::new()];

        for name in names {
            let param = self.param_named(name)?;
            let choices = choices_of(param.definition)?;
            if combinations.len() * choices.len() > MAX_CASES {
                return None;
            }

            for earlier in std::mem::take(&mut combinations) {
                for choice in &choices {
                    let mut combination = earlier.clone();
                    combination.push((param, choice.clone()));
                    combinations.push(combination);
                }
            }
        }
        Some(combinations)
    }
}

fn set_param(scope: &mut Scope, param: PipelineParam, value: Value) {
    Arc::make_mut(&mut scope.values.params).insert(param.name.value.clone(), value);
}

fn fixed_labels<'a>(scope: &Scope, value: &Templated) -> Result<Vec<Label<'a>>, Problem> {
    let texts = scope.texts(value).map_err(|error| error.problem)?;
    Ok(texts.into_iter().map(Label::of_text).collect())
}

/// Only a label's text before its first param or variable counts.
fn os_named_by(labels: &[Label]) -> Option<Os> {
    let mut names_linux = false;
    let mut names_windows = false;

    for label in labels {
        if let Some(LabelPiece::Text(text)) = label.0.first() {
            let text = text.to_lowercase();
            names_linux |= text.contains("linux") || text.contains("ubuntu");
            names_windows |= text.contains("windows");
        }
    }

    match (names_linux, names_windows) {
        (true, false) => Some(Os::Linux),
        (false, true) => Some(Os::Windows),
        _ => None,
    }
}

/// Every value that a param can have, if they can be listed.
fn choices_of(param: &Param) -> Option<Vec<Value>> {
    match param.kind() {
        ParamType::Bool => Some(vec![true.into(), false.into()]),
        ParamType::List => None,
        ParamType::String | ParamType::Int => {
            let choices = param.choices()?;
            choices.iter().map(|text| param.parse(text).ok()).collect()
        }
    }
}

/// Reads `env.NAME` and `env.NAME | default('TEXT')`.
fn variable_reference<'a>(source: &str) -> Option<Reference<'a>> {
    let (dotted, default) = match source.split_once('|') {
        Some((dotted, filter)) => (dotted, Some(default_text(filter)?.to_owned())),
        None => (source, None),
    };

    let name = dotted.trim().strip_prefix("env.")?;
    syntax::is_identifier(name).then(|| Reference::Variable {
        name: name.to_owned(),
        default,
    })
}

/// The `TEXT` of `default('TEXT')`, if it holds no quote and no escape.
fn default_text(filter: &str) -> Option<&str> {
    let argument = filter.trim().strip_prefix("default(")?.strip_suffix(')')?;
    let text = argument
        .trim()
        .strip_prefix(['\'', '"'])?
        .strip_suffix(['\'', '"'])?;

    (!text.contains(['\'', '"', '\\'])).then_some(text)
}
