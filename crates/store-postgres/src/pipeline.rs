//! Statements that are sent together and answered together: one round trip.

use abide_domain::ports::StoreError;
use abide_store_sql::{Row, Value};
use deadpool_postgres::ClientWrapper;
use futures_util::{
    FutureExt, TryFutureExt,
    future::{BoxFuture, ready},
};
use tokio_postgres::{
    Error,
    types::{ToSql, Type},
};

use crate::{argument::Argument, error::store_error};

pub(crate) type Rows = Vec<tokio_postgres::Row>;

enum Step<'a> {
    /// Statements without parameters or results.
    Script(&'a str),
    /// A statement that each connection prepares once.
    Query(&'a str, Vec<Argument<'a>>),
}

#[derive(Default)]
pub(crate) struct Pipeline<'a>(Vec<Step<'a>>);

impl<'a> Pipeline<'a> {
    pub(crate) fn script(&mut self, sql: &'a str) {
        self.0.push(Step::Script(sql));
    }

    pub(crate) fn query(
        &mut self,
        sql: &'a str,
        arguments: impl IntoIterator<Item = Argument<'a>>,
    ) {
        self.0.push(Step::Query(sql, arguments.into_iter().collect()));
    }

    /// Empties the pipeline, and returns the rows of each step or the first error.
    pub(crate) async fn run(&mut self, client: &ClientWrapper) -> Result<Vec<Rows>, StoreError> {
        let mut requests = Vec::new();
        for step in self.0.drain(..) {
            requests.push(step.prepare(client).await.map_err(store_error)?);
        }
        exchange(requests).await
    }
}

/// Sends all requests, and then reads their answers. A request is sent when it is first polled.
async fn exchange(
    mut requests: Vec<BoxFuture<'_, Result<Rows, StoreError>>>,
) -> Result<Vec<Rows>, StoreError> {
    for request in &mut requests {
        match request.now_or_never() {
            // It may not have been sent, so no COMMIT may follow it.
            Some(Err(error @ StoreError::Unavailable(_))) => return Err(error),
            // On a busy machine the server can answer this soon. The rest must be sent even after
            // a refusal, since it is the COMMIT that ends the failed transaction.
            Some(answer) => *request = ready(answer).boxed(),
            None => {}
        }
    }
    let mut results = Vec::new();
    for request in requests {
        results.push(request.await?);
    }
    Ok(results)
}

impl<'a> Step<'a> {
    async fn prepare<'c>(
        self,
        client: &'c ClientWrapper,
    ) -> Result<BoxFuture<'c, Result<Rows, StoreError>>, Error>
    where
        'a: 'c,
    {
        Ok(match self {
            Self::Script(sql) => {
                client.batch_execute(sql).map_ok(|()| Vec::new()).map_err(store_error).boxed()
            }
            Self::Query(sql, arguments) => {
                let (values, types): (Vec<_>, Vec<_>) = arguments.into_iter().unzip();
                let statement = client.prepare_typed_cached(sql, &types).await?;
                Box::pin(async move {
                    let values: Vec<_> =
                        values.iter().map(|it| &**it as &(dyn ToSql + Sync)).collect();
                    client.query(&statement, &values).await.map_err(store_error)
                })
            }
        })
    }
}

/// A row in the form that the shared codecs read.
pub(crate) fn decode(row: &tokio_postgres::Row) -> Result<Row, StoreError> {
    let value = |(index, column): (usize, &tokio_postgres::Column)| {
        let value = match *column.type_() {
            Type::INT8 => row.try_get::<_, Option<_>>(index)?.map(Value::Int),
            Type::BOOL => row.try_get::<_, Option<bool>>(index)?.map(|it| Value::Int(it.into())),
            Type::BYTEA => row.try_get::<_, Option<_>>(index)?.map(Value::Bytes),
            _ => row.try_get::<_, Option<_>>(index)?.map(Value::Text),
        };
        Ok(value.unwrap_or(Value::Null))
    };
    row.columns().iter().enumerate().map(value).collect::<Result<_, _>>().map_err(damaged)
}

pub(crate) fn damaged(error: Error) -> StoreError {
    StoreError::Damaged(crate::error::cause(&error))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::*;

    async fn is_commit_sent_after(error: StoreError) -> bool {
        let sent = AtomicBool::new(false);
        let commit = async {
            sent.store(true, Ordering::Relaxed);
            Ok(Vec::new())
        };
        let result = exchange(vec![ready(Err(error.clone())).boxed(), commit.boxed()]).await;
        assert_eq!(result.err(), Some(error));
        sent.into_inner()
    }

    #[tokio::test]
    async fn a_refusal_that_comes_at_once_does_not_leave_the_transaction_open() {
        assert!(is_commit_sent_after(StoreError::Refused("another writer was first".into())).await);
    }

    #[tokio::test]
    async fn no_commit_follows_a_request_that_could_not_be_sent() {
        assert!(!is_commit_sent_after(StoreError::Unavailable("cannot encode it".into())).await);
    }
}
