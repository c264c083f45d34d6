//! The format `parquet`.

use std::sync::Arc;

use bytes::Bytes;
use gridpost_market::Reading;
use jiff::Timestamp;
use parquet::basic::{Compression, GzipLevel, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, FixedLenByteArrayType, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;
use rust_decimal::Decimal;

use crate::table::{Row, Table};

/// The same in every file, since a query over many takes the first one's.
const PRECISION: u32 = 38;
const SCALE: u32 = 18;
const DECIMAL_BYTES: usize = size_of::<i128>();
const ROWS_IN_A_GROUP: usize = 250_000;

enum Column<'t> {
    Text(Box<dyn Fn(Row<'t>) -> Option<&'t str> + 't>),
    MessageId,
    Time(fn(Row<'t>) -> Timestamp),
    Quantity,
    Withdrawn,
}

/// In the order of the format `csv`.
fn columns_of<'t>(table: &'t Table) -> Vec<(&'t str, Column<'t>)> {
    let text = |cell: fn(Row<'t>) -> Option<&'t str>| Column::Text(Box::new(cell));
    let mut columns = vec![
        ("series", text(|row| row.reading.labels.series.as_deref())),
        ("datasource", text(|row| row.reading.labels.datasource.as_deref())),
        ("start", Column::Time(|row| row.reading.start)),
        ("end", Column::Time(|row| row.reading.end)),
        ("quantity", Column::Quantity),
        ("unit", text(|row| row.reading.labels.unit.as_deref())),
        ("product", text(|row| row.reading.labels.product.as_deref())),
        ("business_type", text(|row| row.reading.labels.business_type.as_deref())),
        ("direction", text(|row| row.reading.labels.direction.as_deref())),
        ("quality", text(|row| row.reading.quality.as_deref())),
    ];
    for name in table.further_columns() {
        columns.push((name, Column::Text(Box::new(move |row| row.reading.labels.fields.get(name)?.as_deref()))));
    }
    columns.extend([
        ("namespace_id", Column::Text(Box::new(|_| Some(table.namespace().as_str())))),
        ("message_id", Column::MessageId),
        ("received_at", Column::Time(|row| row.origin.received_at)),
        ("withdrawn", Column::Withdrawn),
    ]);
    columns
}

/// Returns the number of its rows too.
pub(crate) fn table_as_parquet(table: &Table) -> Result<(Vec<u8>, usize)> {
    let columns = columns_of(table);
    let fields = columns.iter().map(|(name, column)| column.field(name).map(Arc::new)).collect::<Result<_>>()?;
    let schema = Type::group_type_builder("readings").with_fields(fields).build()?;
    let properties = WriterProperties::builder().set_compression(Compression::GZIP(GzipLevel::default())).build();
    let mut file = SerializedFileWriter::new(Vec::new(), schema.into(), properties.into())?;
    let mut rows = table.rows().peekable();
    let mut count = 0;
    while rows.peek().is_some() {
        let rows = Vec::from_iter(rows.by_ref().take(ROWS_IN_A_GROUP));
        count += rows.len();
        let mut group = file.next_row_group()?;
        for (_, column) in &columns {
            let mut writer = group.next_column()?.expect("the schema was made from these");
            column.write(&mut writer, &rows)?;
            writer.close()?;
        }
        group.close()?;
    }
    Ok((file.into_inner()?, count))
}

impl<'t> Column<'t> {
    fn field(&self, name: &str) -> Result<Type> {
        let of = |physical, logical| Type::primitive_type_builder(name, physical).with_logical_type(logical);
        let builder = match self {
            Self::Text(_) | Self::MessageId => of(Physical::BYTE_ARRAY, Some(LogicalType::String)),
            Self::Time(_) => of(Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS))),
            Self::Withdrawn => of(Physical::BOOLEAN, None),
            Self::Quantity => {
                of(Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::decimal(SCALE as i32, PRECISION as i32)))
                    .with_length(DECIMAL_BYTES as i32)
                    .with_precision(PRECISION as i32)
                    .with_scale(SCALE as i32)
            }
        };
        builder.with_repetition(Repetition::OPTIONAL).build()
    }

    fn write(&self, writer: &mut SerializedColumnWriter<'_>, rows: &[Row<'t>]) -> Result<()> {
        match self {
            Self::Text(cell) => {
                write_cells::<ByteArrayType>(writer, shared_texts(rows, cell, |text| text.map(ByteArray::from)))
            }
            Self::MessageId => {
                let as_text = |id: gridpost_domain::MessageId| Some(id.to_string().into_bytes().into());
                write_cells::<ByteArrayType>(writer, shared_texts(rows, |row| row.origin.message_id, as_text))
            }
            Self::Time(cell) => {
                write_cells::<Int64Type>(writer, rows.iter().map(|row| Some(cell(*row).as_microsecond())))
            }
            Self::Withdrawn => write_cells::<BoolType>(writer, rows.iter().map(|row| Some(row.is_withdrawn))),
            Self::Quantity => {
                let numbers = rows.iter().map(|row| scaled_quantity(row.reading).map_err(ParquetError::General));
                let numbers: Vec<Option<i128>> = numbers.collect::<Result<_>>()?;
                let as_bytes = |number: i128| ByteArray::from(Bytes::copy_from_slice(&number.to_be_bytes())).into();
                write_cells::<FixedLenByteArrayType>(writer, numbers.into_iter().map(|number| number.map(as_bytes)))
            }
        }
    }
}

/// Neighbours with the same value share its bytes.
fn shared_texts<'t, T: PartialEq>(
    rows: &[Row<'t>],
    cell: impl Fn(Row<'t>) -> T,
    as_text: impl Fn(T) -> Option<ByteArray>,
) -> impl Iterator<Item = Option<ByteArray>> {
    let mut texts = Vec::with_capacity(rows.len());
    for run in rows.chunk_by(|one, next| cell(*one) == cell(*next)) {
        texts.extend(std::iter::repeat_n(as_text(cell(run[0])), run.len()));
    }
    texts.into_iter()
}

fn write_cells<T: DataType>(
    writer: &mut SerializedColumnWriter<'_>,
    cells: impl Iterator<Item = Option<T::T>>,
) -> Result<()> {
    let mut values = Vec::new();
    let mut is_present = Vec::new();
    for cell in cells {
        is_present.push(i16::from(cell.is_some()));
        values.extend(cell);
    }
    writer.typed::<T>().write_batch(&values, Some(&is_present), None).map(drop)
}

/// In units of the last decimal place. A value that would have to be rounded is an error.
pub(crate) fn scaled_quantity(reading: &Reading) -> Result<Option<i128>, String> {
    let Some(text) = reading.quantity.as_deref().map(str::trim).filter(|text| !text.is_empty()) else {
        return Ok(None);
    };
    let number = if text.contains(['e', 'E']) { Decimal::from_scientific(text) } else { Decimal::from_str_exact(text) };
    let scale = |number: Decimal| number.mantissa().checked_mul(10_i128.pow(SCALE.checked_sub(number.scale())?));
    match number.ok().and_then(|number| scale(number.normalize())) {
        Some(scaled) if scaled.abs() < 10_i128.pow(PRECISION) => Ok(Some(scaled)),
        _ => Err(format!(
            "the quantity from {} does not fit Parquet's decimal, which has {} digits before the point and {SCALE} after it",
            reading.start,
            PRECISION - SCALE
        )),
    }
}
