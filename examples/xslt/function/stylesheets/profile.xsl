<?xml version="1.0" encoding="UTF-8"?>
<!-- A measurement series as a load profile, in the manner of an IDoc. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform"
    xmlns:m="urn:nedu:measurements:data:measurementseriesnotification:2:standard" exclude-result-prefixes="m">
  <xsl:output method="xml" indent="yes"/>
  <xsl:param name="client"/>
  <xsl:param name="message_id"/>

  <xsl:template match="/">
    <xsl:if test="not(*/m:Measurement_Series)">
      <xsl:message terminate="yes">this is no measurement series</xsl:message>
    </xsl:if>
    <PROFILE>
      <CLIENT><xsl:value-of select="$client"/></CLIENT>
      <REFERENCE><xsl:value-of select="$message_id"/></REFERENCE>
      <POINT><xsl:value-of select="*/m:Measurement_Series/m:MarketEvaluationPoint/m:mRID"/></POINT>
      <xsl:apply-templates select="*/m:Measurement_Series/m:Detail_Series/m:Point"/>
    </PROFILE>
  </xsl:template>

  <xsl:template match="m:Point">
    <VALUE position="{m:position}" unit="{../m:Product/m:measureUnit}"><xsl:value-of select="m:quantity"/></VALUE>
  </xsl:template>
</xsl:stylesheet>
