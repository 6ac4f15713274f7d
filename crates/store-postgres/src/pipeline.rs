//! Statements that are sent together and answered together: one round trip.

use abide_domain::ports::StoreError;
use abide_store_sql::{Row, Value};
use deadpool_postgres::ClientWrapper;
use futures_util::{
    FutureExt,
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
        // A request is sent when it is first polled. If one cannot be, no COMMIT may follow it.
        for request in &mut requests {
            if let Some(result) = request.now_or_never() {
                *request = ready(Ok(result.map_err(store_error)?)).boxed();
            }
        }
        let mut results = Vec::new();
        for request in requests {
            results.push(request.await.map_err(store_error)?);
        }
        Ok(results)
    }
}

impl<'a> Step<'a> {
    async fn prepare<'c>(
        self,
        client: &'c ClientWrapper,
    ) -> Result<BoxFuture<'c, Result<Rows, Error>>, Error>
    where
        'a: 'c,
    {
        Ok(match self {
            Self::Script(sql) => {
                client.batch_execute(sql).map(|it| it.map(|()| Vec::new())).boxed()
            }
            Self::Query(sql, arguments) => {
                let (values, types): (Vec<_>, Vec<_>) = arguments.into_iter().unzip();
                let statement = client.prepare_typed_cached(sql, &types).await?;
                Box::pin(async move {
                    let values: Vec<_> =
                        values.iter().map(|it| &**it as &(dyn ToSql + Sync)).collect();
                    client.query(&statement, &values).await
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
