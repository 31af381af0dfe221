def leaf = nil

count = Integer(ARGV[0])
leaf while (count -= 1) >= 0
