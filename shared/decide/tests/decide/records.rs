use gridpost_decide::RecordWriter;
use gridpost_decide::record::Record;
use serde_json::json;

#[test]
fn the_writer_gives_the_same_bytes_as_serde() {
    let reading = |series: &str, quantity: Option<&str>| {
        json!({
            "series": series, "datasource": "p", "unit": null, "product": "1", "business_type": null,
            "direction": "E17", "tariff": "é\n", "start": "2026-03-01T00:00:00Z", "end": "2026-03-01T00:00:00.5Z",
            "quantity": quantity, "quality": "\"",
        })
    };
    for count in [0, 1, 3] {
        let readings = [reading("a\"}", Some("1.0")), reading("b", None), reading("b", Some("\\"))];
        let mut record: Record = serde_json::from_value(json!({
            "format_version": 1, "message_id": "021740ec-3af5-522b-8d7b-99999e92d32d", "inbound_source": "hub",
            "namespace_id": "a", "polled_namespace_id": "a", "message_type": "Day", "qos": "EO",
            "received_at": "2026-03-02T00:00:00Z", "datasources": ["p"], "fields": {}, "readings": readings[..count],
        }))
        .unwrap();
        if let [_, second, third] = &mut record.readings[..] {
            third.labels = second.labels.clone();
        }
        let mut written = Vec::new();
        RecordWriter::new(record.clone()).write(&mut written).unwrap();
        assert_eq!(String::from_utf8(written), String::from_utf8(record.to_json()));
    }
}
