<?xml version="1.0" encoding="UTF-8"?>
<MeasurementSeriesNotification xmlns="urn:nedu:measurements:data:measurementseriesnotification:2:standard">
  <EDSNBusinessDocumentHeader>
    <CreationTimestamp>2026-03-30T06:00:00Z</CreationTimestamp>
    <MessageID>7d1e4a52-0c3b-4f6e-9a10-000000000002</MessageID>
    <ProcessTypeID>N10</ProcessTypeID>
    <Destination><Receiver><ContactTypeIdentifier>DDK</ContactTypeIdentifier><ReceiverID>8716867000000</ReceiverID></Receiver></Destination>
    <Source><ContactTypeIdentifier>MDR</ContactTypeIdentifier><SenderID>8712345000011</SenderID></Source>
  </EDSNBusinessDocumentHeader>
  <Measurement_Series>
    <mRID>falls-back</mRID>
    <product>023</product>
    <MarketEvaluationPoint><mRID>871687120000060008</mRID></MarketEvaluationPoint>
    <MarketParticipant><mRID>8716867000000</mRID><MarketRole><type>DDK</type></MarketRole></MarketParticipant>
    <DateAndOrTime><startDateTime>2026-03-29T00:00:00Z</startDateTime><endDateTime>2026-03-29T01:00:00Z</endDateTime></DateAndOrTime>
    <Detail_Series>
      <resolution>PT15M</resolution>
      <Product><identification>8716867000030</identification><measureUnit>KWH</measureUnit></Product>
      <FlowDirection><direction>E17</direction></FlowDirection>
      <Point><position>1</position><quantity>0.250</quantity><origin>MSR</origin><validationStatus>VLD</validationStatus></Point>
      <Point><position>2</position><quantity>0.310</quantity><origin>MSR</origin><validationStatus>VLD</validationStatus></Point>
      <Point><position>3</position><quantity>0.275</quantity><origin>MSR</origin><validationStatus>VLD</validationStatus></Point>
      <Point><position>4</position><quantity>0.420</quantity><origin>MSR</origin><validationStatus>VLD</validationStatus></Point>
    </Detail_Series>
  </Measurement_Series>
</MeasurementSeriesNotification>
