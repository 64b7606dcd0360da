//! `Debug` for the public types that hold closures or a call's input, which may be secret.

use std::fmt;

use crate::{
    Builder, Call, Context, FnTool, Generation, Notices, Scope, Work,
    messages::{Activate, Start},
};

macro_rules! opaque {
    ($($name:ident $(<$($parameter:ident),*>)?),*) => {$(
        impl $(<$($parameter),*>)? fmt::Debug for $name $(<$($parameter),*>)? {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )*};
}

opaque!(Activate, Builder, Call, Context, FnTool<I, F>, Generation, Notices, Scope, Start, Work);
