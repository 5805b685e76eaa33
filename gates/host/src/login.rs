//! The login in an address such as `https://user:password@host/`.

/// An address with a user before its host. Over HTTP, a token often stands in the user's place.
pub struct Login<'a> {
    /// The start of the address, up to and with the `/` after its host.
    pub site_with_login: &'a str,
    /// The same without the login.
    pub site: String,
}

impl Login<'_> {
    pub fn find(text: &str) -> Option<Login<'_>> {
        let (scheme, rest) = text.split_once("://")?;
        let authority = rest.split_inclusive('/').next()?;
        let (_, host) = authority.rsplit_once('@')?;

        Some(Login {
            site_with_login: &text[..scheme.len() + "://".len() + authority.len()],
            site: format!("{scheme}://{host}"),
        })
    }
}
