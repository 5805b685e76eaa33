//! Writes an expression out again with the filters of `guards` in it, and lists what it uses.

use std::collections::BTreeSet;

use minijinja::machinery::ast::{
    BinOp, BinOpKind, CallArg, CompareOpKind, Expr, IfExpr, Slice, UnaryOpKind,
};
use minijinja::value::ValueKind;
use minijinja::{Error, Value};

#[derive(Default)]
pub(super) struct Rewritten {
    pub code: String,
    /// The dotted names that it reads.
    pub names: BTreeSet<String>,
    /// Each name that is compared with a written text, and that text.
    pub compared_texts: Vec<(String, String)>,
    pub filters: Vec<String>,
    pub tests: Vec<String>,
    pub methods: Vec<String>,
}

pub(super) fn rewrite(source: &str) -> Result<Rewritten, Error> {
    let mut rewritten = Rewritten::default();
    rewritten.code = rewritten.operand(&minijinja::machinery::parse_expr(source)?, Binding::If);
    Ok(rewritten)
}

/// How tightly a form binds. Brackets go only where they are needed, since minijinja limits their depth.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    If,
    Or,
    And,
    Not,
    Comparison,
    Sum,
    Concat,
    Product,
    Power,
    Filter,
    Atom,
}

/// An operator's symbol, its own binding, and that which its right operand needs.
fn operator(kind: &BinOpKind) -> (&'static str, Binding, Binding) {
    match kind {
        BinOpKind::ScOr => ("or", Binding::Or, Binding::And),
        BinOpKind::ScAnd => ("and", Binding::And, Binding::Not),
        BinOpKind::Eq => ("==", Binding::Comparison, Binding::Sum),
        BinOpKind::Ne => ("!=", Binding::Comparison, Binding::Sum),
        BinOpKind::Lt => ("<", Binding::Comparison, Binding::Sum),
        BinOpKind::Lte => ("<=", Binding::Comparison, Binding::Sum),
        BinOpKind::Gt => (">", Binding::Comparison, Binding::Sum),
        BinOpKind::Gte => (">=", Binding::Comparison, Binding::Sum),
        BinOpKind::In => ("in", Binding::Comparison, Binding::Sum),
        BinOpKind::Add => ("+", Binding::Sum, Binding::Concat),
        BinOpKind::Sub => ("-", Binding::Sum, Binding::Concat),
        BinOpKind::Concat => ("~", Binding::Concat, Binding::Product),
        BinOpKind::Mul => ("*", Binding::Product, Binding::Power),
        BinOpKind::Div => ("/", Binding::Product, Binding::Power),
        BinOpKind::FloorDiv => ("//", Binding::Product, Binding::Power),
        BinOpKind::Rem => ("%", Binding::Product, Binding::Power),
        BinOpKind::Pow => ("**", Binding::Power, Binding::Filter),
    }
}

fn comparison(kind: &CompareOpKind) -> &'static str {
    match kind {
        CompareOpKind::Eq => "==",
        CompareOpKind::Ne => "!=",
        CompareOpKind::Lt => "<",
        CompareOpKind::Lte => "<=",
        CompareOpKind::Gt => ">",
        CompareOpKind::Gte => ">=",
        CompareOpKind::In => "in",
        CompareOpKind::NotIn => "not in",
    }
}

fn literal(value: &Value) -> String {
    match value.kind() {
        ValueKind::String => serde_json::Value::from(value.to_string()).to_string(),
        // A number too large for a float. It would be written as `inf`, which reads as a name.
        ValueKind::Number if value.to_string() == "inf" => "1e999".to_owned(),
        _ => value.to_string(),
    }
}

/// `a.b.c`, if the expression is just that.
fn dotted_name(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Var(var) => Some(var.id.to_owned()),
        Expr::GetAttr(field) => Some(format!("{}.{}", dotted_name(&field.expr)?, field.name)),
        // So that a workflow passes `env['NAME']` on, as it does `env.NAME`.
        Expr::GetItem(item)
            if let (Expr::Var(table), Expr::Const(key)) = (&item.expr, &item.subscript_expr) =>
        {
            let key = key
                .value
                .as_str()
                .filter(|key| table.id == "env" && !key.starts_with(|c: char| c.is_numeric()))?;
            let is_a_word =
                !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            is_a_word.then(|| format!("env.{key}"))
        }
        _ => None,
    }
}

/// Writes one operand for a place that needs a binding.
type Write = fn(&mut Rewritten, &Expr, Binding) -> String;

impl Rewritten {
    fn operand(&mut self, expr: &Expr, needed: Binding) -> String {
        let (code, binding) = self.form(expr);
        if binding < needed {
            format!("({code})")
        } else {
            code
        }
    }

    /// An operand whose size is checked before it is used.
    fn bounded(&mut self, expr: &Expr, _: Binding) -> String {
        format!("{}|_bounded", self.operand(expr, Binding::Filter))
    }

    /// An operand that is joined to other text. An empty text that the author wrote out is intended.
    fn part(&mut self, expr: &Expr, needed: Binding) -> String {
        match expr {
            Expr::Const(_) => self.operand(expr, needed),
            Expr::BinOp(inner) if matches!(inner.op, BinOpKind::Add | BinOpKind::Concat) => {
                self.operand(expr, needed)
            }
            Expr::IfExpr(choice) => format!("({})", self.choice(choice, Rewritten::part)),
            _ => format!("{}|_part", self.operand(expr, Binding::Filter)),
        }
    }

    /// An argument that a filter puts into its input.
    fn inserted(&mut self, expr: &Expr, needed: Binding) -> String {
        match expr {
            Expr::Const(_) | Expr::BinOp(_) | Expr::IfExpr(_) => self.part(expr, needed),
            _ => format!("{}|_inserted", self.operand(expr, Binding::Filter)),
        }
    }

    fn form(&mut self, expr: &Expr) -> (String, Binding) {
        match expr {
            Expr::Var(_) | Expr::GetAttr(_) | Expr::GetItem(_)
                if let Some(name) = dotted_name(expr) =>
            {
                self.names.insert(name.clone());
                (name, Binding::Atom)
            }
            Expr::Var(var) => (var.id.to_owned(), Binding::Atom),
            Expr::GetAttr(field) => (
                format!(
                    "({}).{}",
                    self.operand(&field.expr, Binding::If),
                    field.name
                ),
                Binding::Atom,
            ),
            Expr::Const(constant) => (literal(&constant.value), Binding::Atom),
            Expr::GetItem(item) => {
                let container = self.operand(&item.expr, Binding::Atom);
                (
                    format!(
                        "{container}[{}]",
                        self.operand(&item.subscript_expr, Binding::If)
                    ),
                    Binding::Atom,
                )
            }
            Expr::Slice(slice) => self.slice(slice),
            Expr::UnaryOp(unary) => match unary.op {
                UnaryOpKind::Not => (
                    format!("not {}", self.operand(&unary.expr, Binding::Not)),
                    Binding::Not,
                ),
                UnaryOpKind::Neg if matches!(&unary.expr, Expr::UnaryOp(inner) if matches!(inner.op, UnaryOpKind::Neg)) => {
                    (
                        format!("-{}", self.operand(&unary.expr, Binding::Filter)),
                        Binding::Filter,
                    )
                }
                UnaryOpKind::Neg => (
                    format!("-({})", self.operand(&unary.expr, Binding::If)),
                    Binding::Filter,
                ),
            },
            Expr::BinOp(binary) => self.binary(binary),
            Expr::Compare(chain) => {
                let mut code = self.operand(&chain.expr, Binding::Sum);
                for link in &chain.ops {
                    code += &format!(
                        " {} {}",
                        comparison(&link.op),
                        self.operand(&link.expr, Binding::Sum)
                    );
                }

                (code, Binding::Comparison)
            }
            Expr::IfExpr(choice) => (self.choice(choice, Rewritten::operand), Binding::If),
            Expr::Filter(filter) => {
                self.filters.push(filter.name.to_owned());
                let input = filter
                    .expr
                    .as_ref()
                    .map(|input| self.bounded(input, Binding::Filter))
                    .unwrap_or_default();
                let inserts_text = matches!(filter.name, "format" | "replace" | "map");
                let write: Write = if inserts_text {
                    Rewritten::inserted
                } else {
                    Rewritten::bounded
                };

                (
                    format!(
                        "{input}|{}({})",
                        filter.name,
                        self.arguments(&filter.args, write)
                    ),
                    Binding::Filter,
                )
            }
            Expr::Test(test) => {
                self.tests.push(test.name.to_owned());
                let input = self.bounded(&test.expr, Binding::Filter);
                let arguments = self.arguments(&test.args, Rewritten::bounded);
                (
                    format!("{input} is {}({arguments})", test.name),
                    Binding::Filter,
                )
            }
            Expr::Call(call) => {
                if let Expr::GetAttr(method) = &call.expr {
                    self.methods.push(method.name.to_owned());
                }

                let function = self.operand(&call.expr, Binding::Atom);
                (
                    format!(
                        "{function}({})",
                        self.arguments(&call.args, Rewritten::bounded)
                    ),
                    Binding::Atom,
                )
            }
            Expr::List(list) => {
                let items: Vec<String> = list
                    .items
                    .iter()
                    .map(|item| self.operand(item, Binding::If))
                    .collect();
                (format!("[{}]", items.join(", ")), Binding::Atom)
            }
            Expr::Map(map) => {
                let mut entries = Vec::new();
                for (key, value) in map.keys.iter().zip(&map.values) {
                    entries.push(format!(
                        "{}: {}",
                        self.operand(key, Binding::If),
                        self.operand(value, Binding::If)
                    ));
                }

                (format!("{{ {} }}", entries.join(", ")), Binding::Atom)
            }
        }
    }

    fn binary(&mut self, binary: &BinOp) -> (String, Binding) {
        if matches!(binary.op, BinOpKind::Eq | BinOpKind::Ne)
            && let (Some(name), Expr::Const(constant)) = (dotted_name(&binary.left), &binary.right)
            && let Some(text) = constant.value.as_str()
        {
            self.compared_texts.push((name, text.to_owned()));
        }

        let (symbol, own, right_needs) = operator(&binary.op);
        let write: Write = match binary.op {
            BinOpKind::Mul => {
                let left = self.operand(&binary.left, Binding::Filter);
                return (
                    format!(
                        "{left}|_times({})",
                        self.operand(&binary.right, Binding::If)
                    ),
                    Binding::Filter,
                );
            }
            BinOpKind::Add | BinOpKind::Concat => Rewritten::part,
            // A search in text turns a list into text first.
            BinOpKind::In => Rewritten::bounded,
            _ => Rewritten::operand,
        };

        // Without brackets, `(a < b) == c` would become a chain of comparisons.
        let left_needs = if own == Binding::Comparison {
            right_needs
        } else {
            own
        };

        let left = write(self, &binary.left, left_needs);
        (
            format!(
                "{left} {symbol} {}",
                write(self, &binary.right, right_needs)
            ),
            own,
        )
    }

    fn choice(&mut self, choice: &IfExpr, write_branch: Write) -> String {
        let if_true = write_branch(self, &choice.true_expr, Binding::Or);
        let mut code = format!(
            "{if_true} if {}",
            self.operand(&choice.test_expr, Binding::Or)
        );
        if let Some(if_false) = &choice.false_expr {
            code += &format!(" else {}", write_branch(self, if_false, Binding::If));
        }
        code
    }

    fn slice(&mut self, slice: &Slice) -> (String, Binding) {
        let container = self.operand(&slice.expr, Binding::Atom);
        let [start, stop, step] =
            [&slice.start, &slice.stop, &slice.step].map(|bound| match bound {
                Some(bound) => self.operand(bound, Binding::If),
                None => "none".to_owned(),
            });
        match slice.step {
            Some(_) => (
                format!("{container}|_stepped({start}, {stop}, {step})"),
                Binding::Filter,
            ),
            None => (format!("{container}[{start}:{stop}]"), Binding::Atom),
        }
    }

    fn arguments(&mut self, arguments: &[CallArg], write: Write) -> String {
        let mut written = Vec::new();
        for argument in arguments {
            written.push(match argument {
                CallArg::Pos(value) => write(self, value, Binding::If),
                CallArg::Kwarg(name, value) => {
                    format!("{name}={}", write(self, value, Binding::If))
                }
                CallArg::PosSplat(list) => {
                    format!("*({})|_bounded", write(self, list, Binding::If))
                }
                CallArg::KwargSplat(table) => {
                    format!("**({})|_bounded", write(self, table, Binding::If))
                }
            });
        }
        written.join(", ")
    }
}
