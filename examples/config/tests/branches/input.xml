<?xml version="1.0" encoding="UTF-8"?>
<MeterNotice xmlns="urn:example:gridpost:meternotice:1">
  <EDSNBusinessDocumentHeader>
    <CreationTimestamp>2026-03-30T06:00:00Z</CreationTimestamp>
    <MessageID>7d1e4a52-0c3b-4f6e-9a10-000000000003</MessageID>
    <ProcessTypeID>N10</ProcessTypeID>
    <Destination><Receiver><ContactTypeIdentifier>DDK</ContactTypeIdentifier><ReceiverID>8716867000000</ReceiverID></Receiver></Destination>
    <Source><ContactTypeIdentifier>MDR</ContactTypeIdentifier><SenderID>8712345000011</SenderID></Source>
  </EDSNBusinessDocumentHeader>
  <Notice_Series>
    <mRID>branches</mRID>
    <meteringPoint>871687120000020002</meteringPoint>
    <kind>exchange</kind>
    <text>The meter was exchanged &amp; sealed.</text>
  </Notice_Series>
</MeterNotice>
