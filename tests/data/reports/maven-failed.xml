<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report.xsd" name="shop.PriceTest" time="0.672" tests="3" errors="0" skipped="1" failures="1">
  <testcase name="sum" classname="shop.PriceTest" time="0.051">
    <failure message="expected:&lt;5&gt; but was:&lt;-1&gt;" type="java.lang.AssertionError"><![CDATA[java.lang.AssertionError: expected:<5> but was:<-1>
	at shop.PriceTest.sum(PriceTest.java:8)
]]></failure>
  </testcase>
  <testcase name="zero" classname="shop.PriceTest" time="0.035"/>
  <testcase name="later" classname="shop.PriceTest" time="0">
    <skipped/>
  </testcase>
</testsuite>