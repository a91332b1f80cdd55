# Makes this folder's tables from the California schools in R's survey package: Rscript make_data.R
data(api, package = "survey")
schools <- with(apipop[!is.na(apipop$avg.ed), ], data.frame(
  county = cname,
  type = c(E = "Elementary", M = "Middle", H = "High")[as.character(stype)],
  meals = cut(meals, c(0, 20, 40, 60, 80, 101), c("0-19%", "20-39%", "40-59%", "60-79%", "80-100%"), right = FALSE),
  high_score = as.integer(api00 >= 700),
  parent_education = avg.ed,
  english_learners = ell
))
save <- function(table, name) write.csv(table, name, row.names = FALSE, quote = FALSE)
by_county <- function(columns) aggregate(schools[columns], schools["county"], function(x) round(mean(x), 3))

set.seed(1)
odds <- -1.2 - 0.45 * as.integer(schools$meals) + 0.5 * (schools$type == "Elementary")
save(schools[runif(nrow(schools)) < plogis(odds), 1:4], "sample.csv")
save(aggregate(list(n = schools$high_score), schools[1:3], length), "cells.csv")
save(by_county(c("parent_education", "english_learners")), "counties.csv")
save(by_county("high_score"), "truth.csv")
