//! Reads an operation off its handler's types, so that the two cannot disagree.

use std::sync::Arc;

use axum::{
    extract::State,
    response::{Html, NoContent},
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Operation;
use crate::{
    auth::caller::Caller,
    extract::{Body, Ids, Params, Readable, Traceparent, Writable},
    json::Json,
    problem::Problem,
    state::ServerState,
};

/// A handler's argument or result.
pub(crate) trait Describe {
    fn describe(_: &mut Operation) {}
}

/// A handler whose arguments and result are all described.
pub(crate) trait Signature<Inputs> {
    fn describe(operation: &mut Operation);
}

macro_rules! signature {
    ($($input:ident),*) => {
        impl<F, Fut, $($input: Describe),*> Signature<($($input,)*)> for F
        where
            F: Fn($($input),*) -> Fut,
            Fut: Future<Output: Describe>,
        {
            fn describe(operation: &mut Operation) {
                $($input::describe(operation);)*
                Fut::Output::describe(operation);
            }
        }
    };
}

signature!();
signature!(A);
signature!(A, B);
signature!(A, B, C);
signature!(A, B, C, D);

impl Describe for Caller {}
impl Describe for State<Arc<ServerState>> {}
impl Describe for Ids {}
impl Describe for Traceparent {}
impl Describe for Readable {}
impl Describe for Writable {}

impl<T: JsonSchema> Describe for Params<T> {
    fn describe(operation: &mut Operation) {
        operation.query::<T>();
    }
}

impl<T: JsonSchema + DeserializeOwned> Describe for Body<T> {
    fn describe(operation: &mut Operation) {
        let schema = operation.inputs.subschema_for::<T>().to_value();
        operation.body("application/json", serde_json::from_str::<T>("{}").is_err(), schema);
    }
}

impl<T: Describe> Describe for Result<T, Problem> {
    fn describe(operation: &mut Operation) {
        T::describe(operation);
    }
}

impl<T: JsonSchema> Describe for Json<T> {
    fn describe(operation: &mut Operation) {
        let content = operation.content::<T>("application/json");
        operation.respond(200, "Done.", content);
    }
}

impl Describe for NoContent {
    fn describe(operation: &mut Operation) {
        operation.respond(204, "Done.", Value::Null);
    }
}

impl<Headers, T> Describe for (Headers, Html<T>) {
    fn describe(operation: &mut Operation) {
        operation.respond(200, "The page.", json!({ "text/html": {} }));
    }
}
