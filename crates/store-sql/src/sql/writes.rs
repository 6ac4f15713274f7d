//! The statements that write. [`Sql`](super::Sql) lists their parameters.

use sea_query::{
    DeleteStatement, Expr, ExprTrait, InsertStatement, OnConflict, Query, QueryBuilder,
};

use super::{Dialect, Table, tables::KEY};

impl<B: QueryBuilder> Dialect<B> {
    pub(super) fn insert(&self, table: &'static str, columns: &[&'static str]) -> InsertStatement {
        Query::insert()
            .into_table(self.table(table))
            .columns(columns.iter().copied())
            .values_panic((1..=columns.len()).map(|number| self.param(number)))
            .take()
    }

    pub(super) fn put(&self, table: Table) -> String {
        let mut insert = self.insert(table.name(), &[&[KEY], table.columns()].concat());
        if table != Table::Event {
            let mut conflict = OnConflict::columns([KEY].into_iter().chain(table.identity()));
            match table.mutable() {
                [] => conflict.do_nothing(),
                columns => conflict.update_columns(columns.iter().copied()),
            };
            insert.on_conflict(conflict);
        }
        self.text(&insert)
    }

    pub(super) fn put_blob(&self) -> String {
        let keep = OnConflict::column("id").do_nothing().to_owned();
        self.text(self.insert("blob", &["id", "bytes"]).on_conflict(keep))
    }

    pub(super) fn update(&self, table: Table, columns: &[&'static str]) -> String {
        let values = columns.iter().zip(2..).map(|(column, number)| (*column, self.param(number)));
        let table = self.table(table.name());
        self.text(Query::update().table(table).values(values).and_where(self.is(KEY, 1)))
    }

    pub(super) fn delete(&self, table: &'static str, key: &'static str) -> DeleteStatement {
        Query::delete().from_table(self.table(table)).and_where(self.is(key, 1)).to_owned()
    }

    pub(super) fn revert_messages(&self) -> String {
        let later = Expr::col("seq").gt(self.param(2));
        self.text(self.delete(Table::Message.name(), KEY).and_where(later))
    }

    pub(super) fn delete_blobs(&self) -> String {
        let links = || self.select(Table::SessionBlob.name(), &["blob_id"]);
        let ours = links().and_where(self.is(KEY, 1)).take();
        let shared = links()
            .and_where(Expr::col("blob_id").equals(("blob", "id")))
            .and_where(Expr::col(KEY).ne(self.param(1)))
            .take();
        self.text(
            Query::delete()
                .from_table(self.table("blob"))
                .and_where(Expr::col("id").in_subquery(ours))
                .and_where(Expr::exists(shared).not()),
        )
    }
}
