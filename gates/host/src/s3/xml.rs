//! Reading the XML of a server's answers.

use roxmltree::{Document, Node};

use super::error::S3Error;

/// Parses an answer, and gives its root element to `read`.
pub(super) fn with_root<T>(body: &[u8], read: impl FnOnce(Node) -> T) -> Result<T, S3Error> {
    let text = String::from_utf8_lossy(body);
    let document = Document::parse(text.trim_start()).map_err(|_| S3Error::NotXml)?;
    Ok(read(document.root_element()))
}

/// The text of the first element of this name at any depth. `None` for an empty element too.
pub(super) fn text_of(node: Node, name: &str) -> Option<String> {
    let element = node
        .descendants()
        .find(|child| child.tag_name().name() == name)?;
    element
        .text()
        .filter(|text| !text.is_empty())
        .map(str::to_owned)
}
