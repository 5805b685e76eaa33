//! Every mistake that the parsers report, with its message and its hint.

use super::names::suggest;

const USE_A_SCRIPT: &str = "for a full shell, write { script = \"...\", shell = \"bash\" }";
const LITERAL_BRACES: &str = "for literal braces write {{ '{{' }}";

const COMMON_FILTERS: [&str; 10] = [
    "default",
    "replace",
    "lower",
    "upper",
    "trim",
    "join",
    "split",
    "length",
    "int",
    "shellwords",
];
const COMMON_TESTS: [&str; 6] = [
    "defined",
    "undefined",
    "startingwith",
    "endingwith",
    "string",
    "number",
];

/// A mistake in a template or a command, and where it is.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{mistake}")]
pub struct SyntaxError {
    /// The byte at which the mistake starts.
    pub at: usize,
    mistake: Mistake,
}

impl SyntaxError {
    /// How to mend the mistake.
    pub fn hint(&self) -> String {
        self.mistake.hint()
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(super) enum Mistake {
    // Lines and blocks.
    #[error("a command cannot hold a NUL character")]
    Nul,
    #[error("the command is empty")]
    EmptyCommand,
    #[error("the command is empty")]
    EmptyArgumentList,
    #[error("a command is missing here")]
    NoCommandInBlock,
    #[error("a command is missing here")]
    NoCommandAtOperator,
    #[error("this closes nothing")]
    ClosesNothing,
    #[error("this follows a block")]
    TextAfterBlock,
    #[error("this is nested deeper than {limit}")]
    NestedTooDeep { limit: usize },
    #[error("this has no `)`")]
    UnclosedParenthesis,
    #[error("this has no `{0}`")]
    MissingKeyword(&'static str),
    #[error("this `for` has no name and list")]
    IncompleteFor,
    #[error("this redirect names no file")]
    RedirectWithoutFile,
    #[error("the portable language has no {0}")]
    Unsupported(ShellFeature),

    // Words.
    #[error("this quote is never closed")]
    UnclosedQuote(char),
    #[error("this backslash would vanish")]
    VanishingBackslash,

    // Built-in commands.
    #[error("the built-in {builtin} has no flag `{flag}`")]
    UnknownFlag { builtin: String, flag: String },
    #[error("the built-in echo takes only the flag -n")]
    EchoFlag,
    #[error("the portable language has only `command -v NAME`")]
    CommandForm,
    #[error("`set` takes only -e, -u, -x, +x and -o pipefail")]
    SetOption,
    #[error("export takes words of the form NAME=value")]
    ExportForm,
    #[error("this `[` has no `]`")]
    UnclosedTest,
    #[error("the built-in test does not understand these words")]
    TestForm {
        unary: &'static [&'static str],
        binary: &'static [&'static str],
    },

    // Templates.
    #[error("`{{% %}}` statements are not supported")]
    JinjaStatement,
    #[error("`${{{{ }}}}` is GitHub's syntax")]
    GithubExpression,
    #[error("this `{{{{` is never closed")]
    UnclosedTemplate,
    #[error("this `{{{{` has no `}}}}` within the limit of {limit} bytes")]
    TemplateTooLong { limit: usize },

    // Expressions.
    #[error("this expression is longer than the limit of {limit} bytes")]
    ExpressionTooLong { limit: usize },
    #[error("`{text}` closes a bracket that is not open")]
    UnopenedBracket { text: String, kind: ExprKind },
    #[error("`{text}` is not a valid expression: {detail}")]
    InvalidExpression {
        text: String,
        /// In minijinja's words.
        detail: String,
        kind: ExprKind,
        /// The text has `&&`, `||` or `!`.
        has_c_operator: bool,
    },
    #[error("unknown filter `{0}`")]
    UnknownFilter(String),
    #[error("unknown test `{0}`")]
    UnknownTest(String),
    #[error("values have no methods such as `.{0}()`")]
    MethodCall(String),
}

/// What an expression is used as.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ExprKind {
    Value,
    Condition,
}

/// What a full shell has, and the portable language has not.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(super) enum ShellFeature {
    #[error("arithmetic")]
    Arithmetic,
    #[error("background jobs (`&`)")]
    BackgroundJobs,
    #[error("backticks")]
    Backticks,
    #[error("brace expansion")]
    BraceExpansion,
    #[error("functions or arrays; quote a literal bracket")]
    FunctionsOrArrays,
    #[error("here-documents")]
    HereDocuments,
    /// A keyword, or a command that exists only inside a shell.
    #[error("`{0}`")]
    Keyword(String),
    #[error("streams other than 0, 1 and 2")]
    OtherStreams,
    #[error("such `${{...}}` form")]
    ParameterExpansion,
    #[error("`|&`")]
    PipeOfBothStreams,
    /// Such as `$1` or `$?`.
    #[error("`${0}`")]
    SpecialParameter(char),
}

impl Mistake {
    /// The error for this mistake at a byte of the text.
    pub(super) fn at(self, at: usize) -> SyntaxError {
        SyntaxError { at, mistake: self }
    }

    fn hint(&self) -> String {
        match self {
            Mistake::Nul => "remove it".into(),
            Mistake::EmptyCommand => "write `true` for a step that does nothing".into(),
            Mistake::EmptyArgumentList => "name a program first: [\"cmake\", \"--version\"]".into(),
            Mistake::NoCommandInBlock => "write `true` to do nothing".into(),
            Mistake::NoCommandAtOperator => {
                "quote `;`, `|`, `&` and `>` to pass them as text".into()
            }
            Mistake::ClosesNothing => "remove it, or quote it to pass it as text".into(),
            Mistake::TextAfterBlock => "put `;` or a new line before it".into(),
            Mistake::NestedTooDeep { .. } => "make it several steps".into(),
            Mistake::UnclosedParenthesis => "add it".into(),
            Mistake::MissingKeyword(word) => format!("put `;` or a new line before the `{word}`"),
            Mistake::IncompleteFor => "write for NAME in WORDS; do ...; done".into(),
            Mistake::RedirectWithoutFile => "write `> file`, `2>&1` or `>&2`".into(),
            Mistake::Unsupported(feature) => feature.hint().into(),

            Mistake::UnclosedQuote(quote) => format!("add the closing {quote}"),
            Mistake::VanishingBackslash => format!(
                "use forward slashes, which work on Windows too, or put the text in single \
                 quotes; {USE_A_SCRIPT}"
            ),

            Mistake::UnknownFlag { builtin, .. } => use_system_program(builtin),
            Mistake::EchoFlag => use_system_program("echo"),
            Mistake::CommandForm => USE_A_SCRIPT.into(),
            Mistake::SetOption => {
                "a failing command always fails the step; to go on after one, write `|| true`"
                    .into()
            }
            Mistake::ExportForm => "write export NAME=value".into(),
            Mistake::UnclosedTest => "end the test with a space and `]`".into(),
            Mistake::TestForm { unary, binary } => format!(
                "it knows {} and {}; join tests with && and ||",
                unary.join(" "),
                binary.join(" ")
            ),

            Mistake::JinjaStatement => {
                "write {{ a if condition else b }}, or use `when` or `for-each` on the step".into()
            }
            Mistake::GithubExpression => "drop the `$`: {{ name }}".into(),
            Mistake::UnclosedTemplate | Mistake::TemplateTooLong { .. } => LITERAL_BRACES.into(),

            Mistake::ExpressionTooLong { .. } => "move parts of it to [vars]".into(),
            Mistake::UnopenedBracket { kind, .. } => match kind {
                ExprKind::Value => LITERAL_BRACES.into(),
                ExprKind::Condition => {
                    "in a condition, write names without braces: \"params.mode == 'full'\"".into()
                }
            },
            Mistake::InvalidExpression {
                has_c_operator: true,
                ..
            } => "write `and`, `or` and `not`".into(),
            Mistake::InvalidExpression { kind, .. } => match kind {
                ExprKind::Value => LITERAL_BRACES.into(),
                ExprKind::Condition => {
                    "a condition looks like \"os == 'linux' and params.e2e\"".into()
                }
            },
            Mistake::UnknownFilter(name) => suggest(name, COMMON_FILTERS),
            Mistake::UnknownTest(name) => suggest(name, COMMON_TESTS),
            Mistake::MethodCall(_) => {
                "use a filter or a test: `x | replace('.', '')`, `x is startingwith('cu')`".into()
            }
        }
    }
}

impl ShellFeature {
    /// The error for a use of this feature at a byte of the text.
    pub(super) fn at(self, at: usize) -> SyntaxError {
        Mistake::Unsupported(self).at(at)
    }

    fn hint(&self) -> &'static str {
        match self {
            ShellFeature::Arithmetic => "compute in a template: {{ jobs * 2 }}",
            ShellFeature::BackgroundJobs => {
                "let a `script` step start the server, or quote the `&`"
            }
            ShellFeature::Backticks => "write $(...)",
            ShellFeature::BraceExpansion => {
                "write the words out, or quote the braces to pass them as text"
            }
            ShellFeature::FunctionsOrArrays
            | ShellFeature::HereDocuments
            | ShellFeature::Keyword(_) => USE_A_SCRIPT,
            ShellFeature::OtherStreams => "put a space between the number and the redirect",
            ShellFeature::ParameterExpansion => {
                "it has ${NAME} and ${NAME:-default}; templates have filters"
            }
            ShellFeature::PipeOfBothStreams => "write `2>&1 |`",
            ShellFeature::SpecialParameter(_) => "put it in single quotes to pass it as text",
        }
    }
}

fn use_system_program(name: &str) -> String {
    format!("to run the system's own {name}, give its full path or use a `script` step")
}
