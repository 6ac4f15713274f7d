//! The shared statements' parameters, as PostgreSQL takes them.

use abide_domain::ports::BoxError;
use abide_store_sql::Param;
use bytes::BytesMut;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};

pub(crate) type Argument<'a> = (Box<dyn ToSql + Send + Sync + 'a>, Type);

pub(crate) fn argument<'a>(value: impl ToSql + Send + Sync + 'a, kind: Type) -> Argument<'a> {
    (Box::new(value), kind)
}

pub(crate) fn scalar(param: Param<'_>) -> Argument<'_> {
    let [kind, _] = types(&param);
    argument(Bound(param), kind)
}

/// One parameter of several calls.
pub(crate) fn array(params: Vec<Param<'_>>) -> Argument<'_> {
    let kind = params.first().map_or(Type::TEXT_ARRAY, |first| types(first)[1].clone());
    argument(Vec::from_iter(params.into_iter().map(Bound)), kind)
}

/// Its type, and that of an array of it.
fn types(param: &Param) -> [Type; 2] {
    match param {
        Param::Int(_) => [Type::INT8, Type::INT8_ARRAY],
        Param::Text(_) => [Type::TEXT, Type::TEXT_ARRAY],
        Param::Bool(_) => [Type::BOOL, Type::BOOL_ARRAY],
        Param::Bytes(_) => [Type::BYTEA, Type::BYTEA_ARRAY],
    }
}

#[derive(Debug)]
struct Bound<'a>(Param<'a>);

impl ToSql for Bound<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, BoxError> {
        match &self.0 {
            Param::Int(number) => number.to_sql_checked(kind, out),
            Param::Text(text) => text.to_sql_checked(kind, out),
            Param::Bool(truth) => truth.to_sql_checked(kind, out),
            Param::Bytes(bytes) => bytes.to_sql_checked(kind, out),
        }
    }

    /// The value inside decides.
    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}
