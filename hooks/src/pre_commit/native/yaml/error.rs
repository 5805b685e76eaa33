//! Why ruamel.yaml would refuse a file that our parser reads.

use super::value::Key;

#[derive(Debug, thiserror::Error)]
pub(super) enum YamlError {
    #[error("it holds a control character")]
    ControlCharacter,
    #[error("a tab stands where only spaces may")]
    Tab,
    #[error("a second document (--allow-multiple-documents allows it)")]
    SecondDocument,
    #[error("the tag `{0}` is unknown (--unsafe allows it)")]
    UnknownTag(String),
    #[error("`{0}` does not fit its tag")]
    WrongTag(String),
    #[error("`{0}` is no date")]
    NoSuchDate(String),
    #[error("a plain `{0}` cannot be a value; put it in quotes")]
    OnlyAKey(Key),
    #[error("`<<` takes a mapping, or a list of them")]
    CannotMerge,
    #[error("a mapping cannot be a key (is this a template?)")]
    UnhashableKey,
    #[error("the key `{0}` is there twice")]
    DuplicateKey(Key),
}
