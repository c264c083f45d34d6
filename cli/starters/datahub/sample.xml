<?xml version="1.0" encoding="UTF-8"?>
<NotifyValidatedMeasureData_MarketDocument xmlns="urn:ediel.org:measure:notifyvalidatedmeasuredata:0:1">
  <mRID>sample</mRID>
  <type>E66</type>
  <process.processType>E23</process.processType>
  <businessSector.type>23</businessSector.type>
  <sender_MarketParticipant.mRID codingScheme="A10">5790000000012</sender_MarketParticipant.mRID>
  <sender_MarketParticipant.marketRole.type>DGL</sender_MarketParticipant.marketRole.type>
  <receiver_MarketParticipant.mRID codingScheme="A10">5790000000005</receiver_MarketParticipant.mRID>
  <receiver_MarketParticipant.marketRole.type>DDQ</receiver_MarketParticipant.marketRole.type>
  <createdDateTime>2026-03-02T06:00:00Z</createdDateTime>
  <Series>
    <mRID>series-1</mRID>
    <marketEvaluationPoint.mRID codingScheme="A10">571313100000000010</marketEvaluationPoint.mRID>
    <marketEvaluationPoint.type>E17</marketEvaluationPoint.type>
    <registration_DateAndOrTime.dateTime>2026-03-02T05:00:00Z</registration_DateAndOrTime.dateTime>
    <product>8716867000030</product>
    <quantity_Measure_Unit.name>KWH</quantity_Measure_Unit.name>
    <Period>
      <resolution>PT1H</resolution>
      <timeInterval><start>2026-03-01T10:00Z</start><end>2026-03-01T12:00Z</end></timeInterval>
      <Point><position>1</position><quantity>1.250</quantity></Point>
      <Point><position>2</position><quantity>0.875</quantity></Point>
    </Period>
  </Series>
</NotifyValidatedMeasureData_MarketDocument>
