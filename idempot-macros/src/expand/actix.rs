use proc_macro2::{Span, TokenStream};
use syn::{Error, Result};

use super::handler::Handler;

pub(super) fn expand(_: &Handler<'_>) -> Result<TokenStream> {
    Err(Error::new(Span::call_site(), "actix is not supported yet"))
}
