# Methods of every kind, and every way out of one. Ruby reports a method that is unwound as returning.
# : Object#run
# :   Shop.open
# :     Shop#initialize
# :   Shop#price *2
# :   Shop#defined
# :   Shop#matches
# :   Helpers#help
# :   Helpers.help
# :   #<Shop>.special
# :   Integer#pow
# :   Object#raises
# :   Object#throws
# :   Object#yields
# :   Object#raises *3
# :   Object#größe
# = path ruby:Object#run > ruby:IO#syswrite > native:write > syscall:write
module Helpers
  def help = 1
  module_function :help
  public :help
end

class Shop
  include Helpers
  def self.open = new
  def initialize = @stock = 0
  def price = 3
  alias cost price
  define_method(:defined) { 4 }
  def matches(text) = text =~ /(a)/
end

def raises = raise('no')
def throws = throw(:out)
def yields = yield
def größe = 1

def run
  shop = Shop.open
  [shop.price, shop.cost, shop.defined, shop.matches('a'), shop.help, Helpers.help].each { |value| p value }
  def shop.special = 5
  shop.special.pow(2)
  raises rescue nil
  catch(:out) { throws }
  yields { break }
  tries = 0
  begin
    raises
  rescue RuntimeError
    retry if (tries += 1) < 3
  end
  $stdout.flush.syswrite größe
end

run
