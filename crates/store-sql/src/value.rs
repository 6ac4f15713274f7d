//! The few kinds of value that pass to and from a database.

use std::borrow::Cow;

use abide_domain::ports::StoreError;
use abide_schema::Timestamp;

use crate::Sql;

/// A statement with its parameters.
#[derive(Debug, Clone)]
pub struct Call<'a> {
    /// The statement.
    pub sql: Sql,
    /// Its parameters, from the first on.
    pub params: Vec<Param<'a>>,
}

/// `call!(statement, parameters...)`.
macro_rules! call {
    ($sql:expr $(, $param:expr)* $(,)?) => {
        $crate::Call { sql: $sql, params: vec![$($param.into()),*] }
    };
}
pub(crate) use call;

/// A statement's parameter. Even a null has a type, which is the same in every call.
#[derive(Debug, Clone)]
pub enum Param<'a> {
    /// A 64-bit integer.
    Int(Option<i64>),
    /// Text.
    Text(Option<Cow<'a, str>>),
    /// A truth value.
    Bool(bool),
    /// Bytes.
    Bytes(&'a [u8]),
}

/// Positions and limits past the range of SQL's integers mean "beyond every row".
fn clamp(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

macro_rules! params {
    ($($type:ty => |$value:ident| $param:expr;)*) => {$(
        impl<'a> From<$type> for Param<'a> {
            fn from($value: $type) -> Self {
                $param
            }
        }
    )*};
}

params! {
    i64 => |number| Self::Int(Some(number));
    u32 => |number| Self::Int(Some(number.into()));
    u64 => |number| Self::Int(Some(clamp(number)));
    usize => |number| Self::Int(Some(clamp(number)));
    Option<u64> => |number| Self::Int(number.map(clamp));
    Timestamp => |time| Self::Int(Some(time.0));
    Option<Timestamp> => |time| Self::Int(time.map(|time| time.0));
    &'a str => |text| Self::Text(Some(text.into()));
    String => |text| Self::Text(Some(text.into()));
    Option<String> => |text| Self::Text(text.map(Cow::Owned));
    bool => |truth| Self::Bool(truth);
    &'a [u8] => |bytes| Self::Bytes(bytes);
}

/// A column's value as a database returns it. A truth value is 0 or 1.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Value {
    /// SQL's null.
    Null,
    /// An integer.
    Int(i64),
    /// Text.
    Text(String),
    /// Bytes, and anything that is none of the others.
    Bytes(Vec<u8>),
}

/// A result row, which is decoded column by column from the left.
#[derive(Debug)]
pub struct Row(std::vec::IntoIter<Value>);

impl FromIterator<Value> for Row {
    fn from_iter<I: IntoIterator<Item = Value>>(values: I) -> Self {
        Self(Vec::from_iter(values).into_iter())
    }
}

impl Row {
    pub(crate) fn int<T: TryFrom<i64>>(&mut self) -> Result<T, StoreError> {
        match self.0.next() {
            Some(Value::Int(number)) => {
                number.try_into().map_err(|_| expected("a number in range"))
            }
            _ => Err(expected("a number")),
        }
    }

    pub(crate) fn text(&mut self) -> Result<String, StoreError> {
        match self.0.next() {
            Some(Value::Text(text)) => Ok(text),
            _ => Err(expected("UTF-8 text")),
        }
    }

    pub(crate) fn bytes(&mut self) -> Result<Vec<u8>, StoreError> {
        match self.0.next() {
            Some(Value::Bytes(bytes)) => Ok(bytes),
            _ => Err(expected("bytes")),
        }
    }

    /// Decodes the next column with `decode`, unless it is null.
    pub(crate) fn nullable<T>(
        &mut self,
        decode: impl FnOnce(&mut Self) -> Result<T, StoreError>,
    ) -> Result<Option<T>, StoreError> {
        if self.0.as_slice().first() == Some(&Value::Null) {
            self.0.next();
            return Ok(None);
        }
        decode(self).map(Some)
    }
}

fn expected(what: &str) -> StoreError {
    StoreError::Damaged(format!("a column does not hold {what}"))
}
