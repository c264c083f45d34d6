<?xml version="1.0" encoding="UTF-8"?>
<EnergyAccount_MarketDocument xmlns="urn:example:gridpost:energyaccount:1">
  <mRID>fcr-2026-03-01</mRID>
  <revisionNumber>1</revisionNumber>
  <sender_MarketParticipant.mRID>8712345000028</sender_MarketParticipant.mRID>
  <day>2026-03-01</day>
  <quantity>12.500</quantity>
</EnergyAccount_MarketDocument>
