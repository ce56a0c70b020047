-- Nexmark in Flink SQL. Each query ends with a SELECT, which is written to Kafka. A comment that starts with an at sign is a directive:
--   query NAME           starts a query
--   reads KIND COLUMNS   defines the view person, auction or bid. The source decodes no other columns
--   timed                adds the event time to each view, as ts, with a watermark 4 s behind it
--   key COLUMNS          the result is updating, and goes through upsert-kafka
--   format NAME          the format of the result's values, if it is not json
--   set NAME VALUE       a setting for this query alone
--   stateless            there is no state backend to choose
--   unsupported WHY      Flink cannot run it

-- @query q0
-- @reads bid auction bidder price dateTime extra
-- @stateless
SELECT auction, bidder, price, `dateTime`, extra FROM bid;

-- @query q1
-- @reads bid auction bidder price dateTime extra
-- @stateless
SELECT auction, bidder, 0.908 * price AS price, `dateTime`, extra FROM bid;

-- @query q2
-- @reads bid auction price
-- @stateless
SELECT auction, price FROM bid WHERE MOD(auction, 123) = 0;

-- @query q3
-- @reads person id name city state
-- @reads auction id seller category
SELECT p.name, p.city, p.state, a.id
FROM auction a JOIN person p ON a.seller = p.id
WHERE a.category = 10 AND p.state IN ('OR', 'ID', 'CA');

-- @query q4
-- @reads auction id dateTime expires category
-- @reads bid auction price dateTime
-- @key category
-- As in Millrace's query, one aggregate does the join and the maximum, with a row for each auction. A join would store every bid.
CREATE TEMPORARY VIEW lots AS
SELECT MAX(category) AS category, winning_bid(`dateTime`, expires, CAST(0 AS BIGINT), price, CAST(0 AS BIGINT), '') AS best
FROM (
  SELECT id, category, `dateTime`, expires, CAST(NULL AS BIGINT) AS price FROM auction
  UNION ALL
  SELECT auction, CAST(NULL AS BIGINT), `dateTime`, CAST(NULL AS BIGINT), price FROM bid)
GROUP BY id;

SELECT category, AVG(l.best.price) AS avg_price FROM lots l WHERE best IS NOT NULL GROUP BY category;

-- @query q5
-- @reads bid auction
-- @timed
-- The bids are counted once. The maximum and the join are window operators too, so they emit and clear each window once.
CREATE TEMPORARY VIEW counts AS
SELECT auction, COUNT(*) AS num, window_start, window_end
FROM TABLE(HOP(TABLE bid, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND))
GROUP BY auction, window_start, window_end;

SELECT c.auction, c.num
FROM counts c JOIN (SELECT MAX(num) AS num, window_start, window_end FROM counts GROUP BY window_start, window_end) most
ON c.window_start = most.window_start AND c.window_end = most.window_end AND c.num = most.num;

-- @query q6
-- @reads auction id dateTime expires seller
-- @reads bid auction price dateTime seq
-- @key auction
-- @unsupported its SQL orders a bounded OVER window only by a time attribute, and the winning bids have none
SELECT seller, auction,
  AVG(price) OVER (PARTITION BY seller ORDER BY seq ROWS BETWEEN 10 PRECEDING AND CURRENT ROW) AS avg_price
FROM (
  SELECT a.seller, b.auction, b.price, b.seq, ROW_NUMBER() OVER (PARTITION BY b.auction ORDER BY b.price DESC, b.seq) AS place
  FROM auction a JOIN bid b ON a.id = b.auction AND b.`dateTime` BETWEEN a.`dateTime` AND a.expires)
WHERE place = 1;

-- @query q7
-- @reads bid auction bidder price dateTime extra
-- @timed
-- A two-phase aggregate keeps each window's highest bids, so the others are neither shuffled nor stored.
CREATE TEMPORARY VIEW winners AS
SELECT highest_bids(auction, price, bidder, `dateTime`, extra) AS bids
FROM TABLE(TUMBLE(TABLE bid, DESCRIPTOR(ts), INTERVAL '10' SECOND))
GROUP BY window_start, window_end;

-- The second part adds an equal bid exactly at the window's end.
SELECT w.auction, w.price, w.bidder, w.`dateTime`, w.extra
FROM winners CROSS JOIN UNNEST(bids) AS w (auction, price, bidder, `dateTime`, extra)
UNION ALL
SELECT b.auction, b.price, b.bidder, b.`dateTime`, b.extra
FROM bid b JOIN (SELECT bids[1].price AS price, (bids[1].`dateTime` / 10000 + 1) * 10000 AS ends FROM winners) w
ON b.price = w.price AND b.`dateTime` = w.ends
WHERE MOD(b.`dateTime`, 10000) = 0;

-- @query q8
-- @reads person id name
-- @reads auction seller
-- @timed
SELECT p.id, p.name, p.window_start AS starttime
FROM (
  SELECT id, name, window_start, window_end
  FROM TABLE(TUMBLE(TABLE person, DESCRIPTOR(ts), INTERVAL '10' SECOND))
  GROUP BY id, name, window_start, window_end) p
JOIN (
  SELECT seller, window_start, window_end
  FROM TABLE(TUMBLE(TABLE auction, DESCRIPTOR(ts), INTERVAL '10' SECOND))
  GROUP BY seller, window_start, window_end) a
ON p.id = a.seller AND p.window_start = a.window_start AND p.window_end = a.window_end;

-- @query q9
-- @reads auction id itemName description initialBid reserve dateTime expires seller category extra
-- @reads bid auction bidder price dateTime extra seq
-- @key id
-- The aggregate of q4. Only the auction's row has a value in the columns that MAX takes.
CREATE TEMPORARY VIEW lots AS
SELECT id, MAX(itemName) AS itemName, MAX(description) AS description, MAX(initialBid) AS initialBid, MAX(reserve) AS reserve,
  MAX(opens) AS opens, MAX(expires) AS expires, MAX(seller) AS seller, MAX(category) AS category, MAX(extra) AS extra,
  winning_bid(`dateTime`, expires, bidder, price, seq, bid_extra) AS best
FROM (
  SELECT id, `dateTime`, itemName, description, initialBid, reserve, `dateTime` AS opens, expires, seller, category, extra,
    CAST(NULL AS BIGINT) AS bidder, CAST(NULL AS BIGINT) AS price, CAST(NULL AS BIGINT) AS seq, CAST(NULL AS STRING) AS bid_extra
  FROM auction
  UNION ALL
  SELECT auction, `dateTime`, CAST(NULL AS STRING), CAST(NULL AS STRING), CAST(NULL AS BIGINT), CAST(NULL AS BIGINT), CAST(NULL AS BIGINT),
    CAST(NULL AS BIGINT), CAST(NULL AS BIGINT), CAST(NULL AS BIGINT), CAST(NULL AS STRING), bidder, price, seq, extra
  FROM bid)
GROUP BY id;

SELECT id, itemName, description, initialBid, reserve, opens AS `dateTime`, expires, seller, category, extra,
  id AS auction, l.best.bidder, l.best.price, l.best.`dateTime` AS bid_dateTime, l.best.extra AS bid_extra
FROM lots l WHERE best IS NOT NULL;

-- @query q10
-- @reads bid auction bidder price dateTime extra
-- @stateless
-- @format raw
SELECT CONCAT_WS(',', CAST(auction AS STRING), CAST(bidder AS STRING), CAST(price AS STRING), CAST(`dateTime` AS STRING), extra,
  DATE_FORMAT(TO_TIMESTAMP_LTZ(`dateTime`, 3), 'yyyy-MM-dd,HH:mm')) AS line
FROM bid;

-- @query q11
-- @reads bid bidder
-- @timed
SELECT bidder, COUNT(*) AS bid_count, SESSION_START(ts, INTERVAL '10' SECOND) AS starttime, SESSION_END(ts, INTERVAL '10' SECOND) AS endtime
FROM bid
GROUP BY bidder, SESSION(ts, INTERVAL '10' SECOND);

-- @query q12
-- @reads bid bidder
CREATE TEMPORARY VIEW arrivals AS SELECT bidder, PROCTIME() AS arrived FROM bid;

SELECT bidder, COUNT(*) AS bid_count, window_start AS starttime, window_end AS endtime
FROM TABLE(TUMBLE(TABLE arrivals, DESCRIPTOR(arrived), INTERVAL '10' SECOND))
GROUP BY bidder, window_start, window_end;

-- @query q13
-- @reads bid auction bidder price dateTime
-- @stateless
-- Neither Kafka nor a file can be the table of a lookup join, so a function holds it in memory. Every key has a row.
SELECT auction, bidder, price, `dateTime`, side_value(MOD(auction, CAST(10000 AS BIGINT))) AS `value` FROM bid;

-- @query q14
-- @reads bid auction bidder price dateTime extra
-- @stateless
SELECT auction, bidder, 0.908 * price AS price,
  CASE WHEN hour_of_day BETWEEN 8 AND 18 THEN 'dayTime' WHEN hour_of_day <= 6 OR hour_of_day >= 20 THEN 'nightTime' ELSE 'otherTime' END
    AS bidTimeType,
  `dateTime`, extra, count_char(extra, 'c') AS c_counts
FROM (SELECT *, MOD(`dateTime` / 3600000, 24) AS hour_of_day FROM bid)
WHERE 908 * price > 1000000000 AND 908 * price < 50000000000;

-- @query q15
-- @reads bid auction bidder price dateTime
-- @key day
-- Here and in q16 and q17 the day is grouped as a number, and formatted only for each result.
SELECT DATE_FORMAT(TO_TIMESTAMP_LTZ(day_number * 86400000, 3), 'yyyy-MM-dd') AS `day`,
  COUNT(*) AS total_bids,
  COUNT(*) FILTER (WHERE price < 10000) AS rank1_bids,
  COUNT(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS rank2_bids,
  COUNT(*) FILTER (WHERE price >= 1000000) AS rank3_bids,
  COUNT(DISTINCT bidder) AS total_bidders,
  COUNT(DISTINCT bidder) FILTER (WHERE price < 10000) AS rank1_bidders,
  COUNT(DISTINCT bidder) FILTER (WHERE price >= 10000 AND price < 1000000) AS rank2_bidders,
  COUNT(DISTINCT bidder) FILTER (WHERE price >= 1000000) AS rank3_bidders,
  COUNT(DISTINCT auction) AS total_auctions,
  COUNT(DISTINCT auction) FILTER (WHERE price < 10000) AS rank1_auctions,
  COUNT(DISTINCT auction) FILTER (WHERE price >= 10000 AND price < 1000000) AS rank2_auctions,
  COUNT(DISTINCT auction) FILTER (WHERE price >= 1000000) AS rank3_auctions
FROM (SELECT *, `dateTime` / 86400000 AS day_number FROM bid)
GROUP BY day_number;

-- @query q16
-- @reads bid auction bidder price channel dateTime
-- @key channel day
-- @set table.optimizer.agg-phase-strategy ONE_PHASE
-- With 10,000 channels, two phases cost more than they save. Split distinct aggregates are slower here and in q15.
SELECT channel, DATE_FORMAT(TO_TIMESTAMP_LTZ(day_number * 86400000, 3), 'yyyy-MM-dd') AS `day`,
  DATE_FORMAT(TO_TIMESTAMP_LTZ(MAX(`dateTime`), 3), 'HH:mm') AS `minute`,
  COUNT(*) AS total_bids,
  COUNT(*) FILTER (WHERE price < 10000) AS rank1_bids,
  COUNT(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS rank2_bids,
  COUNT(*) FILTER (WHERE price >= 1000000) AS rank3_bids,
  COUNT(DISTINCT bidder) AS total_bidders,
  COUNT(DISTINCT bidder) FILTER (WHERE price < 10000) AS rank1_bidders,
  COUNT(DISTINCT bidder) FILTER (WHERE price >= 10000 AND price < 1000000) AS rank2_bidders,
  COUNT(DISTINCT bidder) FILTER (WHERE price >= 1000000) AS rank3_bidders,
  COUNT(DISTINCT auction) AS total_auctions,
  COUNT(DISTINCT auction) FILTER (WHERE price < 10000) AS rank1_auctions,
  COUNT(DISTINCT auction) FILTER (WHERE price >= 10000 AND price < 1000000) AS rank2_auctions,
  COUNT(DISTINCT auction) FILTER (WHERE price >= 1000000) AS rank3_auctions
FROM (SELECT *, `dateTime` / 86400000 AS day_number FROM bid)
GROUP BY channel, day_number;

-- @query q17
-- @reads bid auction price dateTime
-- @key auction day
SELECT auction, DATE_FORMAT(TO_TIMESTAMP_LTZ(day_number * 86400000, 3), 'yyyy-MM-dd') AS `day`,
  COUNT(*) AS total_bids,
  COUNT(*) FILTER (WHERE price < 10000) AS rank1_bids,
  COUNT(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS rank2_bids,
  COUNT(*) FILTER (WHERE price >= 1000000) AS rank3_bids,
  MIN(price) AS min_price, MAX(price) AS max_price, AVG(price) AS avg_price, SUM(price) AS sum_price
FROM (SELECT *, `dateTime` / 86400000 AS day_number FROM bid)
GROUP BY auction, day_number;

-- @query q18
-- @reads bid auction bidder price channel url dateTime extra seq
-- @key bidder auction
SELECT auction, bidder, price, channel, url, `dateTime`, extra
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY bidder, auction ORDER BY seq DESC) AS place FROM bid)
WHERE place = 1;

-- @query q19
-- @reads bid auction bidder price channel url dateTime extra seq
-- @key auction rank_number
SELECT auction, bidder, price, channel, url, `dateTime`, extra, rank_number
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY price DESC, seq) AS rank_number FROM bid)
WHERE rank_number <= 10;

-- @query q20
-- @reads auction id itemName description initialBid reserve dateTime expires seller category extra
-- @reads bid auction bidder price channel url dateTime extra
SELECT b.auction, b.bidder, b.price, b.channel, b.url, b.`dateTime` AS bid_dateTime, b.extra AS bid_extra,
  a.itemName, a.description, a.initialBid, a.reserve, a.`dateTime` AS auction_dateTime, a.expires, a.seller, a.category,
  a.extra AS auction_extra
FROM bid b JOIN auction a ON b.auction = a.id
WHERE a.category = 10;

-- @query q21
-- @reads bid auction bidder price channel url
-- @stateless
-- Splitting is cheaper than a regular expression.
SELECT * FROM (
  SELECT auction, bidder, price, channel,
    CASE LOWER(channel) WHEN 'apple' THEN '0' WHEN 'google' THEN '1' WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3'
      ELSE SPLIT_INDEX(SPLIT_INDEX('&' || url, '&channel_id=', 1), '&', 0) END AS channel_id
  FROM bid)
WHERE channel_id IS NOT NULL;

-- @query q22
-- @reads bid auction bidder price channel url
-- @stateless
SELECT auction, bidder, price, channel, SPLIT_INDEX(url, '/', 3) AS dir1, SPLIT_INDEX(url, '/', 4) AS dir2, SPLIT_INDEX(url, '/', 5) AS dir3
FROM bid;
