//! Schemas for the types that are written as text, which a derive would describe by their fields.

use utoipa::{
    PartialSchema, ToSchema,
    openapi::{KnownFormat, ObjectBuilder, RefOr, Schema, SchemaFormat, Type},
};

use crate::{JobId, NoticeId, SessionId, Timestamp};

macro_rules! text {
    ($name:ty, $description:literal $(, $format:expr)?) => {
        impl PartialSchema for $name {
            fn schema() -> RefOr<Schema> {
                ObjectBuilder::new()
                    .schema_type(Type::String)
                    .description(Some($description))
                    $(.format(Some(SchemaFormat::KnownFormat($format))))?
                    .into()
            }
        }
        impl ToSchema for $name {}
    };
}

text!(JobId, "A job's id: `job_` and twelve letters or digits.");
text!(SessionId, "A session's name, chosen by the host.");
text!(NoticeId, "A notice's id, the same however often the notice is offered.");
text!(Timestamp, "A moment, as RFC 3339.", KnownFormat::DateTime);
