<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="shop.PriceTest" tests="3" skipped="1" failures="0" errors="0" timestamp="2026-12-26T21:07:55" time="0.003">
  <properties/>
  <testcase name="sum" classname="shop.PriceTest" time="0.002"/>
  <testcase name="zero" classname="shop.PriceTest" time="0.0"/>
  <testcase name="later" classname="shop.PriceTest" time="0.0">
    <skipped/>
  </testcase>
  <system-out><![CDATA[]]></system-out>
  <system-err><![CDATA[]]></system-err>
</testsuite>
