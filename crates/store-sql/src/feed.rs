//! Notices, consumers and spending: their writes, their reads and their rows.

use abide_domain::ports::{
    Append, ConsumerRow, NoticePage, NoticeQuery, NoticeRow, Spending, SpendingQuery, StoreError,
};
use abide_schema::{Notice, NoticeId, Usage};

use crate::{Backend, Call, Row, Sql, codec, read::Reader, sql::FeedSql, value::call};

type Result<T> = std::result::Result<T, StoreError>;

/// The statements that add what `append` has for these tables.
pub(crate) fn additions(append: &Append) -> Result<Vec<Call<'_>>> {
    let spending = append.spending.iter().map(|it| Ok(add_spending(it)));
    append.notices.iter().map(add_notice).chain(spending).collect()
}

fn add_notice(NoticeRow { notice, location }: &NoticeRow) -> Result<Call<'_>> {
    Ok(call!(
        Sql::Feed(FeedSql::AddNotice),
        codec::tenant_text(location.tenant.as_ref()),
        location.directory.as_str(),
        notice.root.as_str(),
        codec::json(notice)?,
    ))
}

fn add_spending(Spending { location, model, day, usage }: &Spending) -> Call<'_> {
    call!(
        Sql::Feed(FeedSql::AddSpending),
        codec::tenant_text(location.tenant.as_ref()),
        *day,
        // PostgreSQL's text cannot hold NUL.
        model.replace('\0', "\u{fffd}"),
        location.directory.as_str(),
        usage.input,
        usage.output,
        usage.cache_read,
        usage.cache_write,
        usage.estimated,
        usage.cost_micros.unwrap_or(0),
        i64::from(usage.cost_micros.is_none()),
    )
}

pub(crate) fn forget_notices(through: NoticeId) -> [Call<'static>; 2] {
    [FeedSql::RaiseHorizons, FeedSql::DeleteNotices].map(|sql| call!(Sql::Feed(sql), through.0))
}

pub(crate) fn put_consumer(row: &ConsumerRow) -> Call<'_> {
    let ConsumerRow { name, version, done_through, seen_at, state } = row;
    let sql = Sql::Feed(FeedSql::PutConsumer);
    call!(sql, name.as_str(), *version, done_through.0, *seen_at, state.as_str())
}

#[allow(missing_docs, reason = "`EventStore` documents each")]
impl<B: Backend> Reader<'_, B> {
    /// A notice that cannot be read is an error, since leaving it out would be a gap.
    pub async fn notices(self, query: &NoticeQuery) -> Result<NoticePage> {
        let tenant = codec::only_tenant(&query.locations.tenants);
        let root = query.root.as_ref().map(ToString::to_string);
        let sql = FeedSql::Notices { of_tenant: tenant.is_some(), of_root: root.is_some() };
        let mut page =
            call!(Sql::Feed(sql), query.after.0, query.limit, query.locations.directory.clone());
        page.params.extend(tenant.clone().into_iter().chain(root).map(Into::into));
        let mut results =
            self.0.read(vec![page, call!(Sql::Feed(FeedSql::Bounds), tenant)]).await?;
        let mut bounds =
            results.pop().into_iter().flatten().next().unwrap_or_else(|| Row::from_iter([]));
        let mut id = || Ok::<_, StoreError>(NoticeId(bounds.nullable(Row::int)?.unwrap_or(0)));
        Ok(NoticePage {
            forgotten_through: id()?,
            last: id()?.max(id()?),
            notices: results.into_iter().flatten().map(notice).collect::<Result<_>>()?,
        })
    }

    pub async fn consumers(self) -> Result<Vec<ConsumerRow>> {
        self.all(call!(Sql::Feed(FeedSql::Consumers)), consumer).await
    }

    pub async fn spending(self, query: &SpendingQuery) -> Result<Vec<(String, Usage)>> {
        let SpendingQuery { locations, days, by } = query;
        let tenant = codec::only_tenant(&locations.tenants);
        let sql = Sql::Feed(FeedSql::Spending { by: *by, of_tenant: tenant.is_some() });
        let mut call = call!(sql, days.start, days.end, locations.directory.clone());
        call.params.extend(tenant.map(Into::into));
        self.all(call, total).await
    }
}

fn notice(mut row: Row) -> Result<Notice> {
    let id = NoticeId(row.int()?);
    let mut notice: Notice = row.json()?;
    notice.id = id;
    Ok(notice)
}

fn consumer(row: &mut Row) -> Result<ConsumerRow> {
    Ok(ConsumerRow {
        name: row.text()?,
        version: row.int()?,
        done_through: NoticeId(row.int()?),
        seen_at: row.time()?,
        state: row.text()?,
    })
}

fn total(row: &mut Row) -> Result<(String, Usage)> {
    let key = row.text()?;
    let mut usage = Usage::new(row.int()?, row.int()?);
    usage.cache_read = row.int()?;
    usage.cache_write = row.int()?;
    usage.estimated = row.int()?;
    let (cost, unpriced): (u64, u64) = (row.int()?, row.int()?);
    usage.cost_micros = (unpriced == 0).then_some(cost);
    Ok((key, usage))
}
